"""JSON Lines of `{"id", "messages"}`: a whole ticket a line, as a provider spells its messages."""

from contextlib import suppress

from foldlog.importers.entries import Entry, Options, Report, Ticket
from foldlog.importers.jsonstream import Record
from foldlog.store import formats
from foldlog.store.errors import InvalidInput
from foldlog.store.events import Audience
from foldlog.store.messages import Call, Json, Result

_SHAPE = 'Each line is like {"id": "ticket-1", "messages": [{"role": "user", "content": "Hello"}]}.'


def recognises(data: Json) -> bool:
    messages = data.get("messages")
    first = messages[0] if isinstance(messages, list) and messages else None
    return isinstance(first, dict) and ("role" in first or "message_type" not in first)


def read(record: Record, options: Options, report: Report) -> Ticket:
    data, _, place = record
    ticket, messages = _name(data, "id", place), data.get("messages")
    if ticket is None:
        raise InvalidInput(f'{place}: the ticket has no "id". {_SHAPE}', "id")
    if not isinstance(messages, list) or not all(isinstance(message, dict) for message in messages):
        raise InvalidInput(f'{place}: "messages" must be a list of objects. {_SHAPE}', "messages")
    # Anthropic's format keeps the system text beside the messages.
    if (system := data.get("system")) and isinstance(system, str | list):
        messages = [{"role": "system", "content": system}, *messages]
    ticket = options.prefixed(ticket)
    channel, customer = _name(data, "channel", place), _name(data, "customer", place)
    entries = [
        Entry(ticket, message, audience, key, None, None, channel, customer, False, place)
        for message, audience, key in zip(messages, _audiences(messages), _keys(messages), strict=True)
    ]
    if not entries:
        report.note("Tickets with no messages are left out.")
    return Ticket(entries, verbatim=True)


def _name(data: Json, field: str, place: str) -> str | None:
    value = data.get(field)
    if isinstance(value, dict):
        value = value.get("id")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if value is None or type(value) in (str, int):
        return None if value is None else str(value) or None
    raise InvalidInput(f'{place}: "{field}" must be a string or a whole number.', field)


def _audiences(messages: list[Json]) -> list[Audience]:
    """A tool's result is internal if its call is."""
    audiences = list(map(_audience, messages))
    if "internal" in audiences:
        calls: dict[str, Audience] = {}
        for index, message in enumerate(messages):
            # The loader names a malformed message, with its number.
            with suppress(InvalidInput):
                for part in formats.parse(message).parts:
                    if isinstance(part, Call):
                        calls[part.id] = audiences[index]
                    elif isinstance(part, Result) and calls.get(part.call_id) == "internal":
                        audiences[index] = "internal"
    return audiences


def _audience(message: Json) -> Audience:
    if len(message) == 2 and "content" in message:
        return "customer"
    hidden = message.get("private") or message.get("internal") or message.get("public") is False
    return "internal" if hidden or message.get("audience") not in (None, "customer") else "customer"


def _keys(messages: list[Json]) -> list[str | None]:
    """Messages go by their ids only if each has its own: providers give ids to some, and repeat them."""
    if messages and "id" in messages[0]:
        ids = [str(message["id"]) for message in messages if type(message.get("id")) in (str, int)]
        if len(set(ids) - {""}) == len(messages):
            return [*ids]
    return [None] * len(messages)
