"""Tool definitions as OpenAI's models read them: TypeScript declarations, not JSON Schema."""

import json
from typing import Any

from foldlog.store.messages import Json

_DECLARED = frozenset({"type", "properties", "required", "items", "enum", "anyOf", "oneOf", "description"})
_UNSHOWN = frozenset({"additionalProperties", "$schema"})


def compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def declarations(functions: list[Json]) -> str:
    return f"namespace functions {{\n\n{''.join(map(_function, functions))}}} // namespace functions"


def _function(function: Json) -> str:
    schema = function.get("parameters") or {}
    argument = (
        f"_: {_type(schema)}"
        if schema.keys() - _UNSHOWN - {"type", "required", "properties"} or schema.get("properties")
        else ""
    )
    comment = _comment(function.get("description")) + _comment(schema.get("description"))
    return f"{comment}type {function['name']} = ({argument}) => any;\n\n"


def _comment(text: object) -> str:
    return "".join(f"// {line}\n" for line in str(text).splitlines()) if text else ""


def _type(schema: Any) -> str:
    if not isinstance(schema, dict):
        return compact(schema)
    # How other keywords are shown is not public, so they are counted as the JSON that they are.
    rest = {
        k: v for k, v in schema.items() if k not in _DECLARED and (k not in _UNSHOWN or isinstance(v, dict))
    }
    return _bare_type(schema) + (f" // {compact(rest)}" if rest else "")


def _bare_type(schema: Json) -> str:
    if isinstance(values := schema.get("enum"), list):
        return " | ".join(map(compact, values))
    if isinstance(options := schema.get("anyOf") or schema.get("oneOf"), list):
        return " | ".join(_described(option) + _type(option) for option in options)
    if isinstance(properties := schema.get("properties"), dict):
        needed = schema["required"] if isinstance(schema.get("required"), list) else ()
        lines = (
            f"{_described(inner)}{name}{'' if name in needed else '?'}: {_type(inner)},\n"
            for name, inner in properties.items()
        )
        return f"{{\n{''.join(lines)}}}"
    if "items" in schema:
        return f"{_described(schema['items'])}{_type(schema['items'])}[]"
    kind = schema.get("type", "any")
    return " | ".join(map(str, kind)) if isinstance(kind, list) else str(kind)


def _described(schema: Any) -> str:
    return _comment(schema.get("description")) if isinstance(schema, dict) else ""
