"""What can't go from one format to another, and what stands in its place."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from foldlog.store.formats import media
from foldlog.store.formats.fields import FORMATS, fresh
from foldlog.store.messages import Call, Format, Media, Message, Native, Opaque, Part, Reasoning, Result, Text

_LEFT_OUT = Text("[not shown]")
_MOVED = Text("[attached below]")
_ATTACHED = Text("[attached to the above]")


def crosses(part: Media | Reasoning | Opaque, format: Format) -> bool:
    if isinstance(part, Media):
        return media.reaches(part, format)
    origin, data = part.native
    if origin != format:
        return False
    if isinstance(part, Opaque):
        return part.sendable
    # Providers refuse reasoning that they can't verify, and a repaired character would void the seal.
    sealed = format == "openai" or any(data.get(key) for key in ("signature", "data", "encrypted_content"))
    return sealed and fresh(data) == data


def losses(message: Message) -> list[tuple[str, tuple[Format, ...]]]:
    """What in this message is left out of a prompt, and in which formats."""
    found: list[tuple[str, tuple[Format, ...]]] = []
    if message.name:
        found.append(("speaker name", ("responses", "anthropic")))
    for part in message.parts:
        if type(part) is not Text:
            found += _losses(part)
    return list(dict.fromkeys(found)) if found else found


def _losses(part: Part) -> Iterator[tuple[str, tuple[Format, ...]]]:
    if isinstance(part, Result):
        if part.is_error:
            yield "error flag", ("openai", "responses")
        for inner in part.parts:
            yield from _losses(inner)
    elif not isinstance(part, Text | Call) and (lost := tuple(f for f in FORMATS if not crosses(part, f))):
        yield _label(part), lost


def _label(part: Media | Reasoning | Opaque) -> str:
    if isinstance(part, Media):
        return part.kind
    return "reasoning" if isinstance(part, Reasoning) else "provider-specific content"


def adapt(messages: Sequence[Message], format: Format) -> list[Message]:
    """The messages as `format` can hold them. A tool message comes out with exactly one result.

    Media in a place where the format allows none moves to a user turn after the round's results.
    """
    adapted: list[Message] = []
    moved: list[Part] = []
    for message in messages:
        parts = message.parts
        if moved and message.role != "tool":
            adapted.append(Message("user", tuple(moved)))
            moved = []
        if message.plain is not None:
            adapted.append(message)
        elif message.role == "tool":
            for part in parts:
                if isinstance(part, Result):
                    inner = _kept(part.parts, format, moved if format == "openai" else None)
                    if part.parts and not inner:
                        inner = [_LEFT_OUT]
                    content = tuple(p for p in inner if isinstance(p, Text | Media | Opaque))
                    adapted.append(Message("tool", (replace(part, parts=content),)))
            moved += _kept([part for part in parts if not isinstance(part, Result)], format, None)
        else:
            kept = _kept(parts, format, None if message.role == "user" else moved)
            if parts and not kept and message.role == "user":
                kept = [_LEFT_OUT]
            if not parts or (kept and (format != "openai" or any(type(p) is not Reasoning for p in kept))):
                adapted.append(Message(message.role, tuple(kept), message.name))
    if moved:
        adapted.append(Message("user", tuple(moved)))
    return adapted


def _kept(parts: Sequence[Part], format: Format, moved: list[Part] | None) -> list[Part]:
    kept: list[Part] = []
    unsealed = False
    for part in parts:
        if isinstance(part, Text | Call) and unsealed and part.native:
            kept.append(replace(part, native=Native(part.native.format, {**part.native.data, "id": None})))
        elif isinstance(part, Text | Call | Result):
            kept.append(part)
        elif isinstance(part, Reasoning):
            # Responses refuses an item's id without the reasoning before it, and a hosted tool's needs one.
            unsealed = not crosses(part, format) and part.native.format == "responses"
            if crosses(part, format):
                kept.append(part)
        elif isinstance(part, Opaque):
            if crosses(part, format) and not unsealed:
                kept.append(part)
        elif not crosses(part, format):
            kept.append(Text(f"[{part.kind} not shown]"))
        elif moved is None:
            kept.append(part)
        else:
            kept.append(_MOVED)
            moved += [part] if moved else [_ATTACHED, part]
    return kept


def calls_last(parts: Sequence[Part]) -> list[Part]:
    """Nothing may stand between a call and its result, so text written after a call goes before it."""
    return sorted(parts, key=lambda part: type(part) is Call)
