"""Base classes of every operation's arguments and result."""

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel


class Arguments(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        extra="forbid",
        strict=True,
        frozen=True,
        allow_inf_nan=False,
        defer_build=True,
    )


class Result(BaseModel):
    """A result that the broker makes. One that a guest makes is a `Message`."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        json_schema_serialization_defaults_required=True,
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,
    )
