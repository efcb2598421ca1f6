"""Tool definitions as OpenAI's models read them: TypeScript declarations, not JSON Schema.

The layout is not published. This one is inferred from the counts that OpenAI reports.
"""

import json
from typing import Any

from foldlog.store.messages import Json

_DECLARED = {"type", "properties", "required", "items", "enum", "anyOf", "oneOf", "description"}
_ELSEWHERE = {"$ref", "$defs", "definitions", "default", "additionalProperties", "$schema"}


def compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def declarations(functions: list[Json]) -> str:
    return f"namespace functions {{\n\n{''.join(map(_function, functions))}}} // namespace functions"


def _function(function: Json) -> str:
    schema = function.get("parameters") or {}
    named = {
        f"#/{key}/{name}": inner
        for key in ("$defs", "definitions")
        if isinstance(schema.get(key), dict)
        for name, inner in schema[key].items()
    }
    argument = _Writer(named).type(schema)
    argument = "" if argument in ("any", "object", "{  }") else f"_: {argument}"
    return f"{_comment(function)}{_comment(schema)}type {function['name']} = ({argument}) => any;\n\n"


def _comment(schema: Any) -> str:
    text = schema.get("description") if isinstance(schema, dict) else None
    return f"// {str(text).strip()}\n" if text else ""


class _Writer:
    def __init__(self, named: Json) -> None:
        self._named = named
        self._open: set[str] = set()
        # References are written out in place, which a few nested ones would make exponential.
        self._expansions_left = 32 * len(named)

    def type(self, schema: Any) -> str:
        if not isinstance(schema, dict):
            return compact(schema)
        # How other keywords are shown is unknown, so they count as the JSON that they are.
        rest = {key: value for key, value in schema.items() if key not in _DECLARED | _ELSEWHERE}
        if isinstance(schema.get("additionalProperties"), dict):
            rest["values"] = schema["additionalProperties"]
        default = f" // default: {compact(schema['default'])}" if "default" in schema else ""
        return self._bare(schema) + default + (f" // {compact(rest)}" if rest else "")

    def _bare(self, schema: Json) -> str:
        if isinstance(reference := schema.get("$ref"), str):
            return self._expanded(reference)
        if isinstance(values := schema.get("enum"), list):
            return " | ".join(map(compact, values))
        if isinstance(options := schema.get("anyOf") or schema.get("oneOf"), list):
            return " | ".join(_comment(option) + self.type(option) for option in options)
        if isinstance(properties := schema.get("properties"), dict):
            return self._object(properties, schema.get("required"))
        if "items" in schema:
            return f"{_comment(schema['items'])}{self.type(schema['items'])}[]"
        kind = schema.get("type", "any")
        return " | ".join(map(str, kind)) if isinstance(kind, list) else str(kind)

    def _object(self, properties: Json, required: Any) -> str:
        needed = set(map(str, required)) if isinstance(required, list) else set()
        fields = [
            f"{_comment(inner)}{name}{'' if name in needed else '?'}: {self.type(inner)}"
            for name, inner in properties.items()
        ]
        if any("//" in field for field in fields):
            return "{\n" + "".join(f"{field},\n" for field in fields) + "}"
        return f"{{ {', '.join(fields)} }}"

    def _expanded(self, reference: str) -> str:
        if reference not in self._named or reference in self._open or len(self._open) > 3:
            return compact(self._named.get(reference, reference))
        if not self._expansions_left:
            return reference
        self._expansions_left -= 1
        self._open.add(reference)
        text = _comment(self._named[reference]) + self.type(self._named[reference])
        self._open.remove(reference)
        return text
