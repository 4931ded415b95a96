"""What the broker asks of a guest and what the guest answers, defined once for both sides.

Each guest has a module here. Messages are plain dataclasses, because guests have no pydantic.
The broker has it, and validates every answer against its class and its `Bounds`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import (
    Annotated,
    Any,
    ClassVar,
    Generic,
    NamedTuple,
    Self,
    TypeVar,
    dataclass_transform,
    get_args,
)


class Bounds:
    """Limits on a value, by pydantic's names: `max_length`, `pattern`, `ge` and `le`."""

    def __init__(self, **limits: int | str) -> None:
        self._limits = limits

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        schema = handler(source)
        # On any other type, such as a union with None, pydantic would ignore the limits.
        if schema["type"] not in ("str", "bytes", "int", "float", "list", "dict"):
            raise TypeError(f"{source} cannot be bounded")
        return schema | self._limits


class About:
    """A value's description in the schema of a tool."""

    def __init__(self, description: str) -> None:
        self._description = description

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> Any:
        return handler(schema) | {"description": self._description}


@cache
def camel_case(name: str) -> str:
    first, *others = name.split("_")
    return first + "".join(map(str.capitalize, others))


@dataclass_transform(kw_only_default=True)
class Message:
    """Every subclass is a dataclass. A field named `body` travels as the frame's raw bytes.

    If a subclass is part of a tool's result, its docstring shows in that tool's schema.
    """

    __pydantic_config__: ClassVar = {
        "alias_generator": camel_case,
        "serialize_by_alias": True,
        "json_schema_serialization_defaults_required": True,
        "extra": "forbid",
        "allow_inf_nan": False,
    }

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # Each generated method is compiled when a guest starts, so only `__init__` is generated.
        dataclass(cls, kw_only=True, eq=False, repr=False)

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def to_json(self) -> dict[str, Any]:
        """One level only: pass this as `default` to a JSON encoder for the nested messages."""
        return {camel_case(name): value for name, value in vars(self).items() if name != "body"}


class Done(Message):
    """The answer to a request that has no result."""


AnswerT = TypeVar("AnswerT", bound=Message)


class Handling(NamedTuple):
    request: type["Request[Any]"]
    handler: Callable[[Any], Message]


class Request(Message, Generic[AnswerT]):
    """The guest trusts the broker and does not parse the fields, so they hold only JSON's types."""

    @classmethod
    @cache
    def answer_type(cls) -> type[AnswerT]:
        answer: type[AnswerT] = get_args(vars(cls)["__orig_bases__"][0])[0]
        return answer

    @classmethod
    def handled_by(cls, handler: Callable[[Self], AnswerT]) -> Handling:
        """Here mypy checks that the handler takes this request and gives its answer."""
        return Handling(cls, handler)


SitePath = Annotated[str, Bounds(max_length=1024, pattern=r"^[^\x00]*$")]
Sha256 = Annotated[str, Bounds(pattern=r"^[0-9a-f]{64}$")]
Count = Annotated[int, Bounds(ge=0)]
