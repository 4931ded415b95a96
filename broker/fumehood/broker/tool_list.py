"""The tools and resources that a policy offers, in MCP's own JSON."""

import re
from functools import cache
from typing import Any
from urllib.parse import unquote

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode, JsonSchemaValue
from pydantic_core import core_schema

from fumehood.contract.errors import ERROR_SCHEMA
from fumehood.contract.operations import OPERATIONS, Operation
from fumehood.core.policy.decide import offered
from fumehood.core.policy.model import Policy
from fumehood_sandbox.guest import adapter

_VARIABLE = re.compile(r"\{\+?(\w+)\}")


def catalog(policy: Policy | None) -> dict[str, Any]:
    """Without a policy in force all tools are listed, so that a call can say what is wrong."""
    operations = offered(policy) if policy else list(OPERATIONS.values())
    resources, templates = [], []
    for operation in operations:
        if resource := operation.resource:
            entry = {
                "name": operation.name,
                "description": resource.description,
                "mimeType": "application/json",
            }
            if _VARIABLE.search(resource.uri):
                templates.append({"uriTemplate": resource.uri, **entry})
            else:
                resources.append({"uri": resource.uri, **entry})
    tools = [_tool(operation, policy) for operation in operations]
    return {"tools": tools, "resources": resources, "resourceTemplates": templates}


def call_for_resource(uri: str) -> tuple[str, dict[str, Any]] | None:
    for operation in OPERATIONS.values():
        if resource := operation.resource:
            start, *variable = _VARIABLE.split(resource.uri)[:2]
            arguments = dict(resource.fixed_arguments or {})
            if variable and uri.startswith(start):
                return operation.name, {variable[0]: unquote(uri.removeprefix(start)), **arguments}
            if uri == start:
                return operation.name, arguments
    return None


def _tool(operation: Operation, policy: Policy | None) -> dict[str, Any]:
    result_class: type = operation.result
    result = json_schema(result_class, "serialization")
    arguments = json_schema(operation.arguments, "validation")
    choices = {
        "locale": list(policy.posts.locales) if policy and policy.posts else [],
        "build": list(policy.builds) if policy else [],
    }
    properties = {
        name: {**schema, "enum": choices[name]} if choices.get(name) else schema
        for name, schema in arguments["properties"].items()
    }
    arguments = {**arguments, "properties": properties}
    if "build" in properties and policy and not policy.default_build:
        arguments["required"] = ["build"]
    return {
        "name": operation.name,
        "title": operation.title,
        "description": operation.description,
        "inputSchema": arguments,
        # Some clients check errors against it too.
        "outputSchema": {"type": "object", "anyOf": [result, ERROR_SCHEMA]},
        "annotations": {
            "readOnlyHint": operation.kind == "read",
            "destructiveHint": operation.destructive,
            "idempotentHint": operation.name != "trigger_build_preview",
            "openWorldHint": operation.leaves_machine,
        },
    }


@cache
def json_schema(kind: type, mode: JsonSchemaMode) -> dict[str, Any]:
    schema = adapter(kind).json_schema(mode=mode, schema_generator=_Plain)
    definitions = schema.pop("$defs", {})
    for described_class in (schema, *definitions.values()):
        described_class.pop("title", None)
    plain: dict[str, Any] = _inline(schema, definitions)
    return plain


class _Plain(GenerateJsonSchema):
    """Leaves out titles and defaults, which cost tokens, and unions that some clients reject."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        if self.mode == "validation":
            return self.generate_inner(schema["schema"])
        return super().nullable_schema(schema)

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def update_with_validations(self, json_schema: Any, core_schema: Any, mapping: Any) -> None:
        if self.mode == "validation":  # An agent has no use for the bounds of a result.
            super().update_with_validations(json_schema, core_schema, mapping)


def _inline(node: Any, definitions: dict[str, Any]) -> Any:
    if isinstance(node, list):
        return [_inline(item, definitions) for item in node]
    if not isinstance(node, dict):
        return node
    target = definitions[node["$ref"].rpartition("/")[2]] if "$ref" in node else {}
    return {
        key: _inline(value, definitions) for key, value in (target | node).items() if key != "$ref"
    }
