"""JSON in and out. NUL and lone surrogates pass in both directions, which pydantic's own JSON refuses."""

import json
import math
from dataclasses import fields, is_dataclass
from datetime import datetime
from typing import Any, NoReturn

from pydantic import BaseModel
from starlette.responses import Response

from foldlog.server.problems import Problem
from foldlog.store.payload import MAX_DEPTH

MAX_BODY_DEPTH = MAX_DEPTH + 8
"""A message at the store's limit, within a request."""


def parse(body: bytes) -> Any:
    try:
        value = json.loads(body, parse_constant=_not_json, parse_float=_finite)
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise Problem(400, f"The body is not JSON: {error}.", "body") from None
    if body.count(b"{") + body.count(b"[") > MAX_BODY_DEPTH:
        _check_depth(value)
    return value


def dump(value: object) -> bytes:
    return _strict(value).encode("utf-8", "backslashreplace")


def answer(value: object, status: int = 200) -> Response:
    return Response(dump(value), status, media_type="application/json")


def _plain(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, BaseModel):
        kind = type(value)
        shown = [name for name, field in kind.model_fields.items() if not field.exclude]
        return {name: getattr(value, name) for name in (*shown, *kind.model_computed_fields)}
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    raise TypeError(f"A {type(value).__name__} is not JSON.")


_strict = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain).encode


def _finite(text: str) -> float:
    number = float(text)
    return number if math.isfinite(number) else _not_json("A number this large")


def _not_json(what: str) -> NoReturn:
    raise ValueError(f"{what} is not allowed")


def _check_depth(value: Any) -> None:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_BODY_DEPTH):
        level = [
            inner
            for outer in level
            for inner in (outer.values() if type(outer) is dict else outer)
            if type(inner) is dict or type(inner) is list
        ]
    if level:
        raise _too_deep()


def _too_deep() -> Problem:
    return Problem(413, f"The body is nested more than {MAX_BODY_DEPTH} deep. Flatten it.", "body")
