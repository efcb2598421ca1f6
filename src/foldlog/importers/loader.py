"""From whole tickets to the log, a batch in each commit."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from sqlalchemy import Connection

from foldlog.importers import matching
from foldlog.importers.entries import Entry, Report, Ticket, located
from foldlog.importers.matching import Difference, Filter
from foldlog.importers.sides import Sides
from foldlog.importers.staging import scratch
from foldlog.projections.tokens.counter import text_tokens
from foldlog.store import bulk, formats, heads, payload
from foldlog.store.append import hash_key
from foldlog.store.bulk import Append, Stored
from foldlog.store.chain import seal
from foldlog.store.database import Database
from foldlog.store.errors import Conflict, FoldlogError, InvalidInput, Unavailable
from foldlog.store.events import Draft, check_time
from foldlog.store.heads import Head
from foldlog.store.names import check_name

_ATTEMPTS = 20
# How much of what is stored is read at a time, to be compared.
_STORED_MESSAGES, _STORED_TOKENS = 5000, 2_000_000


class _Plan(NamedTuple):
    ticket: Ticket
    head: Head
    fresh: bool
    customer: str | None
    stored: Sequence[Stored]
    found: Difference
    drafts: list[Draft]


class Loader:
    """`on_refusal` is told of each ticket that can't be stored. Without it the first one ends the import."""

    def __init__(
        self,
        db: Database,
        tenant: str,
        report: Report,
        sides: Sides,
        *,
        channel: str | None,
        paid: bool,
        on_refusal: Callable[[FoldlogError], None] | None,
    ) -> None:
        self._db, self._tenant, self._report, self._sides = db, tenant, report, sides
        self._channel, self._paid, self._on_refusal = channel, paid, on_refusal
        self._rehearsal = _Rehearsal() if report.dry_run else None
        self._writer = ThreadPoolExecutor(1, "foldlog-import")
        self._pending: tuple[list[_Plan], Future[set[int]]] | None = None

    def load(self, batch: Sequence[Ticket]) -> None:
        """Start on tickets with distinct ids. The database stores them while the next batch is prepared."""
        plans, write, refusal = self._prepare(batch)
        self.finish()
        self._pending = plans, self._writer.submit(write)
        if refusal:
            self.finish()
            raise refusal

    def finish(self) -> None:
        """Wait for the batch in flight. A ticket that another writer has moved is compared again."""
        if self._pending is None:
            return
        (plans, future), self._pending = self._pending, None
        overtaken = self._tally(plans, future.result())
        for _ in range(_ATTEMPTS):
            if not overtaken:
                return
            plans, write, refusal = self._prepare(overtaken)
            overtaken = self._tally(plans, write())
            if refusal:
                raise refusal
        raise Unavailable("Other writers keep changing these tickets. Run the import again to resume.")

    def close(self) -> None:
        self._writer.shutdown()
        if self._rehearsal:
            self._rehearsal.close()

    def _prepare(
        self, batch: Sequence[Ticket]
    ) -> tuple[list[_Plan], Callable[[], set[int]], FoldlogError | None]:
        with self._db.connect() as conn:
            epoch = 0 if self._rehearsal else bulk.epoch(conn, self._tenant)
            plans, refusal = self._plans(conn, batch)
            writing = [plan for plan in plans if plan.drafts]
            if self._rehearsal:
                self._rehearsal.keep(writing)
            if self._rehearsal or not writing:
                return plans, lambda: {plan.head.id for plan in writing}, refusal
            appends = self._sealed(conn, writing)

        def write() -> set[int]:
            with self._db.transaction() as conn:
                return bulk.write(conn, self._tenant, epoch, appends, paid=self._paid)

        return plans, write, refusal

    def _plans(self, conn: Connection, batch: Sequence[Ticket]) -> tuple[list[_Plan], FoldlogError | None]:
        plans = []
        for ticket, head, stored in self._with_stored(conn, batch):
            try:
                plans.append(self._plan(ticket, head, stored, None))
            except (InvalidInput, Conflict) as error:
                if self._on_refusal is None:
                    return plans, error
                self._report.refused += 1
                self._on_refusal(error)
        return plans, None

    def _with_stored(
        self, conn: Connection, batch: Sequence[Ticket]
    ) -> Iterator[tuple[Ticket, Head | None, Sequence[Stored]]]:
        found = bulk.find_heads(conn, self._tenant, [ticket.id for ticket in batch if _is_name(ticket.id)])
        ahead = [found[ticket.id] for ticket in reversed(batch) if ticket.id in found]
        stored: dict[int, list[Stored]] = {}
        for ticket in batch:
            head = found.get(ticket.id)
            if head and ahead and ahead[-1] is head:
                stored = bulk.find_messages(conn, _take(ahead))
            planned = self._rehearsal and self._rehearsal.find(ticket.id)
            yield ticket, *(planned or (head, stored.get(head.id, []) if head else ()))

    def _plan(
        self, ticket: Ticket, head: Head | None, stored: Sequence[Stored], mask: Filter | None
    ) -> _Plan:
        entries, first = matching.distinct(ticket.entries), ticket.entries[0]
        if not ticket.verbatim:
            opener = next((message.actor for message in stored if message.role == "user"), None)
            known = matching.customer_of(entries) or (head.customer_name if head else None)
            entries = self._sides.settle(entries, known, opener)
        customer = matching.customer_of(entries)
        channel = self._channel or next((entry.channel for entry in entries if entry.channel), None)
        fresh, head = head is None, head or heads.blank(self._tenant, ticket.id, channel)
        try:
            for field, name in (("ticket id", ticket.id), ("channel", channel), ("customer", customer)):
                if name is not None:
                    check_name(name, field)
            found = matching.compare(entries, head, stored, mask)
        except InvalidInput as error:
            raise located(error, first.place) from None
        matching.check_customer(first, customer, head, found)
        drafts = []
        for seq, entry in enumerate(found.new, head.seq + 1):
            try:
                drafts.append(_draft(entry, head, seq, mask))
            except InvalidInput as error:
                number = next(n for n, one in enumerate(entries, 1) if one is entry)
                raise located(error, entry.place + f", message {number}" * ticket.verbatim) from None
        return _Plan(ticket, head, fresh, customer, stored if self._rehearsal else (), found, drafts)

    def _sealed(self, conn: Connection, plans: Sequence[_Plan]) -> list[Append]:
        names = {entry.actor for plan in plans for entry in plan.found.new}
        names |= {plan.customer for plan in plans if plan.fresh}
        parties = bulk.ensure_parties(conn, self._tenant, [name for name in names if name])
        appends = []
        for plan in plans:
            if plan.fresh and plan.customer:
                plan.head.customer = parties[plan.customer]
            for entry, draft in zip(plan.found.new, plan.drafts, strict=True):
                draft.actor = parties[entry.actor] if entry.actor else None
            appends.append(Append(plan.head, *seal(plan.head, plan.drafts)))
        return appends

    def _tally(self, plans: Sequence[_Plan], written: set[int]) -> list[Ticket]:
        """Count what is done, and return the rest."""
        for plan in plans:
            if not plan.drafts or plan.head.id in written:
                self._count(plan)
        return [plan.ticket for plan in plans if plan.drafts and plan.head.id not in written]

    def _count(self, plan: _Plan) -> None:
        report, found = self._report, plan.found
        report.tickets += bool(found.new or not plan.fresh)
        report.new_tickets += bool(found.new and plan.fresh)
        report.added += len(found.new)
        report.internal += sum(entry.audience == "internal" for entry in found.new)
        report.known += found.known
        report.changed += found.changed
        report.skipped += sum(entry.message is None for entry in plan.ticket.entries)


def _draft(entry: Entry, head: Head, seq: int, mask: Filter | None) -> Draft:
    text = payload.encode(entry.message)
    data = entry.message or {}
    if mask and (masked := mask(data)) != data:
        data, text = masked, payload.dump(masked)
    message = formats.parse(data)
    draft = Draft("message", text, entry.audience, message.role, tokens=text_tokens(message))
    if entry.key is not None:
        draft.key, draft.through = hash_key(head.id, entry.key), seq
    if entry.at:
        draft.source_at = check_time(entry.at, "time")
    if entry.actor:
        check_name(entry.actor, "author")
    return draft


def _is_name(name: str) -> bool:
    try:
        return bool(check_name(name, "ticket id"))
    except InvalidInput:
        return False


def _take(ahead: list[Head]) -> list[int]:
    ids: list[int] = []
    messages = tokens = 0
    while ahead and messages < _STORED_MESSAGES and tokens < _STORED_TOKENS:
        head = ahead.pop()
        ids.append(head.id)
        messages, tokens = messages + head.messages, tokens + head.tokens
    return ids


class _Rehearsal:
    """What a dry run would have stored, so that a ticket that comes twice is judged as in a real run."""

    def __init__(self) -> None:
        self._db = scratch()
        self._db.execute("CREATE TABLE tickets (id text PRIMARY KEY, state blob)")

    def keep(self, plans: Sequence[_Plan]) -> None:
        for _, head, fresh, customer, stored, found, drafts in plans:
            head.customer_name = customer if fresh else head.customer_name
            added = [
                Stored(draft.key, draft.label, draft.audience, entry.actor, draft.source_at, draft.payload)
                for entry, draft in zip(found.new, drafts, strict=True)
            ]
            self._db.execute(
                "REPLACE INTO tickets VALUES (?, ?)", (head.name, pickle.dumps((head, [*stored, *added])))
            )

    def find(self, id: str) -> tuple[Head, list[Stored]] | None:
        row = _is_name(id) and self._db.execute("SELECT state FROM tickets WHERE id = ?", (id,)).fetchone()
        return pickle.loads(row[0]) if row else None

    def close(self) -> None:
        self._db.close()
