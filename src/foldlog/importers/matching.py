"""Which of a ticket's entries the log holds already.

An entry with an id is known by it. One without is known by its position among the ticket's messages.
Content never says which message an entry is; it only confirms it, or shows a different history.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from foldlog.importers.entries import Entry
from foldlog.projections.intake import Filter
from foldlog.store import formats, payload
from foldlog.store.append import hash_key
from foldlog.store.bulk import Stored
from foldlog.store.errors import Conflict
from foldlog.store.heads import Head

# A spreadsheet drops the seconds when it saves a file again.
_PRECISION = timedelta(minutes=1)
_REDACTED = "▇"  # What Zendesk puts in place of redacted text.
_APART = "If it is another ticket, give it another id, or name its desk with --account."


@dataclass
class Difference:
    new: list[Entry] = field(default_factory=list)
    known: int = 0
    changed: int = 0
    hidden: list[Stored] = field(default_factory=list)
    """The changed ones that the desk has made private or redacted, which prompts must no longer hold."""


def distinct(entries: list[Entry]) -> list[Entry]:
    """Exports overlap, and webhooks repeat. The first of an id stays; it is internal if any of them is."""
    if not any(entry.key for entry in entries):
        return entries
    first: dict[str, int] = {}
    kept: list[Entry] = []
    for entry in entries:
        at = len(kept) if entry.key is None else first.setdefault(entry.key, len(kept))
        if at == len(kept):
            kept.append(entry)
            continue
        earlier = kept[at]
        if not earlier.message:
            kept[at] = entry
        elif _collide(earlier, entry):
            raise Conflict(f"{entry.place}: another message has the same id, at {earlier.place}. {_APART}")
        if "internal" in (earlier.audience, entry.audience):
            kept[at] = kept[at]._replace(audience="internal")
    return kept


def _collide(earlier: Entry, later: Entry) -> bool:
    """Whether two entries of one id are different messages. A desk's may be an edit of the other."""
    if later.certain or earlier.message is None or later.message is None:
        return False
    editable = later.at is not None and "desk" in later.message.get("source", ())
    return earlier.at != later.at or not (editable or earlier.message["content"] == later.message["content"])


def customer_of(entries: Sequence[Entry]) -> str | None:
    named = [entry for entry in entries if entry.customer]
    for entry in named:
        if entry.customer != named[0].customer and not entry.certain:
            raise Conflict(f"{entry.place}: the ticket has another customer at {named[0].place}. {_APART}")
    return named[0].customer if named else None


def compare(
    entries: Sequence[Entry], head: Head, stored: Sequence[Stored], mask: Filter | None
) -> Difference:
    if not stored:
        return Difference([entry for entry in entries if entry.message is not None])
    keys = [None if entry.key is None else hash_key(head.id, entry.key) for entry in entries]
    wanted = set(keys)
    by_key = {
        message.key: index for index, message in enumerate(stored) if message.key and message.key in wanted
    }
    found, position = Difference(), 0
    known = set(by_key.values())
    replies = [at for at in _own_replies(stored, min(known, default=len(stored))) if at not in known]
    for entry, key in zip(entries, keys, strict=True):
        if key in by_key:
            twin = stored[by_key[key]]
            position = max(position, by_key[key] + 1)
            gap = abs(entry.at - twin.source_at) if entry.at and twin.source_at else None
            simultaneous = gap is not None and gap < _PRECISION
            if _same(entry, twin, mask) and (entry.certain or simultaneous or gap is None):
                found.known += bool(entry.message)
            elif entry.certain or simultaneous or not entry.message:
                found.changed += 1
                if twin.seq and not twin.retracted and _hides(entry, twin):
                    found.hidden.append(twin)
            else:
                raise Conflict(
                    f"{entry.place}: ticket {head.name!r} holds another message with this id. {_APART}"
                )
        elif entry.message is None:
            continue
        elif key and (reply := next((at for at in replies if _same(entry, stored[at], mask)), None)):
            replies.remove(reply)
            found.known += 1
            position = max(position, reply + 1)
        elif position >= len(stored):
            found.new.append(entry)
        # A message that an application stored with no key, such as its bot's reply, has an id in the export.
        elif (key is None or stored[position].key is None) and _same(entry, stored[position], mask):
            found.known += 1
            replies = [at for at in replies if at != position]
            position += 1
        elif key is None:
            raise Conflict(
                f"{entry.place}: ticket {head.name!r} has a different history in the log, from its message "
                f"{position + 1} on. {_APART} Rows that continue a ticket need message ids."
            )
        else:
            found.new.append(entry)
    return found


def _own_replies(stored: Sequence[Stored], start: int) -> list[int]:
    """The places, after `start`, of replies that a bot stored itself, and that the desk may list elsewhere."""
    return [
        at
        for at, message in enumerate(stored[start + 1 :], start + 1)
        if message.role == "assistant"
        and message.source_at is None
        and message.payload
        and not message.retracted
        and "source" not in payload.decode(message.payload)
    ]


def check_customer(entry: Entry, customer: str | None, head: Head, found: Difference) -> None:
    """A desk may move a ticket to another customer, but then the rest shows that it is the same ticket."""
    recognised = entry.certain or (found.known and entry.key is not None)
    if customer and head.customer_name and customer != head.customer_name and not recognised:
        raise Conflict(
            f"{entry.place}: ticket {head.name!r} belongs to another customer in the log. {_APART}"
        )


def _hides(entry: Entry, stored: Stored) -> bool:
    if entry.audience == "internal" != stored.audience:
        return True
    marks = str(entry.message["content"]).count(_REDACTED) if entry.message else 0
    return marks > 0 and _REDACTED not in (stored.payload or "")


def _same(entry: Entry, stored: Stored, mask: Filter | None) -> bool:
    if stored.payload is None:
        return True
    if entry.message is None or entry.audience != stored.audience:
        return entry.audience == stored.audience
    kept = payload.decode(stored.payload)
    if kept == entry.message:
        return True
    given = [entry.message, mask(entry.message)] if mask else [entry.message]
    return formats.parse(kept) in map(formats.parse, given)
