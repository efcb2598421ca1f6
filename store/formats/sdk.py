"""From what the providers' SDKs return to plain JSON, without importing either SDK."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from foldlog.store.errors import InvalidMessage
from foldlog.store.formats.fields import objects, required, wrong
from foldlog.store.messages import Json

# Deeper than any SDK object sits. What lies below is left as it is, for the payload's own limits.
_DEPTH = 6
_LEAVES = (str, int, float, type(None))
# The SDKs' `parse` helpers add these for the caller. They are no part of the wire format.
_PARSED = ("parsed", "parsed_arguments", "parsed_output")


class Accepted(NamedTuple):
    items: list[Json]
    usage: int | None
    """The input tokens that the provider reported, cached ones included."""


def accept(obj: object) -> Accepted:
    """The messages in a dict, an SDK message or item, or a whole reply."""
    if type(obj) is dict and len(obj) == 2 and type(obj.get("content")) is str:
        return Accepted([obj], None)
    data = _plain(obj, _DEPTH)
    if not isinstance(data, dict):
        raise wrong("message", "a dict with `role` and `content`, or an SDK's message or reply", obj)
    if "role" not in data:
        if "choices" in data:
            return Accepted([_first_choice(data)], _usage(data, "prompt_tokens"))
        if data.get("object") == "response" or ("output" in data and "type" not in data):
            return Accepted([item for item, _ in objects(data, "output")], _usage(data, "input_tokens"))
        if type(obj).__module__.startswith("anthropic."):
            return Accepted([{"role": "assistant", "content": [data]}], None)
    elif "stop_reason" in data or (data.get("type") == "message" and "usage" in data):
        usage = _usage(data, "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
        if not isinstance(obj, Mapping):
            data = {"role": data["role"], "content": data.get("content")}
        return Accepted([data], usage)
    return Accepted([data], None)


def _first_choice(completion: Json) -> Json:
    for choice, at in objects(completion, "choices"):
        if "delta" in choice:
            raise InvalidMessage("This is one chunk of a stream. Append the finished message.", at + "delta")
        return required(choice, "message", dict, at)
    raise InvalidMessage("The completion has no choices, so there is no message to store.", "choices")


def _usage(reply: Json, *keys: str) -> int | None:
    usage = reply.get("usage")
    if not isinstance(usage, dict):
        return None
    return sum(count for key in keys if type(count := usage.get(key)) is int and count > 0) or None


def _plain(value: Any, depth: int) -> Any:
    if isinstance(value, _LEAVES) or not depth:
        return value
    if isinstance(value, Mapping):
        return {key: _plain(inner, depth - 1) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner, depth - 1) for inner in value]
    if hasattr(value, "model_dump") and not isinstance(value, type):
        return _dump(value)
    return value


def _dump(value: Any) -> Any:
    # Not `model_dump`: it warns about, or mangles, the shapes that compatible servers send.
    if isinstance(value, list):
        return [_dump(inner) for inner in value]
    if not hasattr(value, "model_fields_set"):
        return value
    fields, given = type(value).model_fields, value.model_fields_set
    return {
        (fields[name].alias or name) if name in fields else name: _dump(inner)
        for name, inner in value
        if (name in given or name not in fields) and not (name in _PARSED and name in fields)
    }
