"""Base classes of every operation's arguments and result."""

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel


class _Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, extra="forbid", allow_inf_nan=False, defer_build=True
    )


class Arguments(_Model):
    model_config = ConfigDict(strict=True, frozen=True)


class Result(_Model):
    """A result that the broker makes. One that a guest makes is a `Message`."""

    model_config = ConfigDict(
        validate_by_name=True,
        serialize_by_alias=True,
        json_schema_serialization_defaults_required=True,
    )
