"""A materialised view: where in the log a view's parts stand. It holds positions, never text.

`take` notes them from a view that has followed the log; `derive` finds them by a few index reads.
"""

from operator import attrgetter
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, bindparam, case, exists, func, select

from foldlog.projections.entries import Entry
from foldlog.projections.rules import Rules
from foldlog.projections.view import REMEMBERED, View
from foldlog.store import payload, read
from foldlog.store.append import ViewRow
from foldlog.store.events import Audience
from foldlog.store.heads import Head
from foldlog.store.read import is_kind, visible
from foldlog.store.tables import events

# What a message and a masked result cost beyond their stored count, roughly.
_WRAPPING, _STUB = 4, 8


class Snapshot(NamedTuple):
    seq: int = 0
    start: int = 1
    complete: bool = True
    origin: int = 0
    before: int = 0
    opening: list[int] = []  # noqa: RUF012
    request: int | None = None
    adopted: int | None = None
    landmarks: list[int] = []  # noqa: RUF012
    retracted: list[list[int]] = []  # noqa: RUF012


def take(view: View) -> Snapshot:
    marks = [
        *map(attrgetter("seq"), (*view.pins, *view.documents, *view.tools, *view.instructions)),
        *(document.condensed.seq for document in view.documents if document.condensed),
        view.summary.seq if view.summary else 0,
        view.previous.seq if view.previous else 0,
        *(seq for seq, _ in view.usage),
        view.foreign,
    ]
    return Snapshot(
        *(
            view.seq,
            view.start,
            view.complete,
            view.origin,
            view.before,
            [entry.seq for entry in view.opening],
        ),
        view.request.seq if view.request else None,
        view.adopted.seq if view.adopted else None,
        sorted(filter(None, marks)),
        [list(span) for span in view.retracted],
    )


def to_row(view: View) -> ViewRow:
    return ViewRow(view.rules.channel, view.rules.version or 0, view.seq, payload.dump(take(view)._asdict()))


def from_state(state: str) -> Snapshot:
    return Snapshot(**payload.decode(state))


def valid_summary(audience: Audience) -> ColumnElement[bool]:
    """Whether a summary still stands: no message that it covers has been taken back since it was made."""
    later = events.alias("taken_back")
    overtaken = exists().where(
        later.c.conversation == events.c.conversation,
        is_kind(later, "retraction"),
        later.c.label == "message",
        later.c.seq > events.c.seq,
        later.c.ref <= events.c.through,
        later.c.audience.in_({"customer", audience}),
    )
    return is_kind(events, "summary") & visible(audience) & ~overtaken


def derive(conn: Connection, head: Head, rules: Rules, tokens: int) -> Snapshot:
    """A snapshot whose tail holds about `tokens` tokens. Its cost doesn't depend on the ticket's length."""
    here = (events.c.conversation == head.id, events.c.seq <= head.seq)
    messages = (*here, events.c.kind == "message")
    seen = (*messages, visible(rules.audience))
    seq = select(events.c.seq)

    first = conn.scalar(seq.where(*seen, events.c.label != "system").order_by(events.c.seq).limit(1))
    first = first or head.seq + 1
    opening = list(conn.scalars(seq.where(*seen, events.c.seq < first).order_by(events.c.seq)))
    bounds = select(func.min(events.c.seq), func.max(events.c.seq))
    origin, before = conn.execute(
        bounds.where(*messages, events.c.seq < first, events.c.seq.not_in(opening))
    ).one()
    start = max(conn.scalar(_start(tokens, rules.strategy.masks, seen)) or first, first)

    marks, adopted = _landmarks(conn, head, rules, start)
    return Snapshot(
        *(
            head.seq,
            start,
            start == first,
            origin or (first if first <= head.seq else 0),
            before or 0,
            opening,
        ),
        _request(conn, head, start, seen),
        adopted,
        marks,
        [list(span) for span in read.retractions(conn, head.id, head.seq)],
    )


def _start(tokens: int, masks: bool, seen: tuple[ColumnElement[bool], ...]) -> Select[Any]:
    size: ColumnElement[int] = func.coalesce(events.c.tokens, 0)
    if masks:
        size = case((events.c.label == "tool", func.least(size, _STUB)), else_=size)
    total = func.sum(size + _WRAPPING).over(order_by=events.c.seq.desc(), rows=(None, 0))
    backwards = (
        select(events.c.seq, total.label("total")).where(*seen).order_by(events.c.seq.desc()).subquery()
    )
    return select(backwards.c.seq).where(backwards.c.total > bindparam("tokens", tokens)).limit(1)


def _request(conn: Connection, head: Head, start: int, seen: tuple[ColumnElement[bool], ...]) -> int | None:
    """The first user message that is not blank, if it stands before the tail."""
    after, users = 0, (*seen, events.c.label == "user", events.c.seq < start)
    while found := read.rows_of(conn, read.page(head.id, after, *users, limit=1)):
        after = found[0].seq
        if Entry.of(found[0], None).role:
            return after
    return None


def _landmarks(conn: Connection, head: Head, rules: Rules, start: int) -> tuple[list[int], int | None]:
    here = (events.c.conversation == head.id, events.c.seq <= head.seq)
    seen, label = visible(rules.audience), events.c.label

    def newest(count: int | None, *where: ColumnElement[bool]) -> Select[Any]:
        return select(events.c.seq).where(*here, *where).order_by(events.c.seq.desc()).limit(count)

    prompts = (events.c.kind == "prompt", events.c.seq >= start)
    ours = (label == rules.label) & events.c.payload.is_not(None)
    queries = [
        newest(None, is_kind(events, "document"), seen),
        newest(None, is_kind(events, "condensation"), seen, label == rules.document_recipe.key),
        newest(REMEMBERED, is_kind(events, "tools"), seen),
        newest(REMEMBERED, is_kind(events, "instructions"), seen),
        newest(REMEMBERED, is_kind(events, "usage"), seen, label == rules.label),
        newest(1, *prompts, ours),
        newest(1, *prompts, ~ours),
    ]
    adopted = None
    if rules.recipe:
        summaries = (valid_summary(rules.audience), label == rules.recipe.key)
        queries.append(newest(1, *summaries))
        record = conn.scalar(newest(1, *prompts, ours).with_only_columns(events.c.payload))
        if sent := payload.decode(record or "{}").get("summary"):
            adopted = conn.scalar(newest(1, *summaries, events.c.seq == sent[0]))
    pins = newest(None, is_kind(events, "pin"), seen)
    return sorted(conn.scalars(pins.union_all(*queries))), adopted
