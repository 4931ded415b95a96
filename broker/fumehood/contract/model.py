"""Base classes of every operation's arguments and result."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field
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
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        json_schema_serialization_defaults_required=True,
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,
    )


SitePath = Annotated[str, Field(max_length=1024, pattern=r"^[^\x00]*$")]
Cursor = Annotated[str, Field(max_length=2048, description="`nextCursor` of the page before.")]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class FileProblem(Result):
    path: str
    message: str
