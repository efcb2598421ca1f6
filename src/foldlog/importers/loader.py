"""From whole tickets to the log, a batch in each commit."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from sqlalchemy import Connection

from foldlog.importers.entries import Refuse, Ticket
from foldlog.importers.planning import Plan, Planner, Rehearsal
from foldlog.store import bulk
from foldlog.store.bulk import Append, Stored
from foldlog.store.chain import seal
from foldlog.store.database import Database
from foldlog.store.errors import Conflict, FoldlogError, InvalidInput, Unavailable
from foldlog.store.heads import Head
from foldlog.store.names import check_name

_ATTEMPTS = 20
# How much of what is stored is read at a time, to be compared.
_STORED_MESSAGES, _STORED_TOKENS = 5000, 2_000_000


class _Prepared(NamedTuple):
    """`write` returns the ids of the tickets that it stored. `refusal` is what cut the batch short."""

    plans: list[Plan]
    write: Callable[[], set[int]]
    refusal: FoldlogError | None


class Loader:
    def __init__(self, db: Database, planner: Planner, paid: bool, refuse: Refuse) -> None:
        self._db, self._planner, self._paid, self._refuse = db, planner, paid, refuse
        self._tenant, self._report = planner.tenant, planner.report
        self._rehearsal = Rehearsal() if self._report.dry_run else None
        self._writer = ThreadPoolExecutor(1, "foldlog-import")
        self._pending: tuple[list[Plan], Future[set[int]]] | None = None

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
        if overtaken:
            raise Unavailable("Other writers keep changing these tickets. Run the import again to resume.")

    def close(self) -> None:
        self._writer.shutdown()
        if self._rehearsal:
            self._rehearsal.close()

    def _prepare(self, batch: Sequence[Ticket]) -> _Prepared:
        with self._db.connect() as conn:
            epoch = 0 if self._rehearsal else bulk.epoch(conn, self._tenant)
            plans, refusal = self._plans(conn, batch)
            writing = [plan for plan in plans if plan.drafts]
            if self._rehearsal or not writing:
                return _Prepared(plans, lambda: {plan.head.id for plan in writing}, refusal)
            appends = self._sealed(conn, writing)

        def write() -> set[int]:
            with self._db.transaction() as conn:
                return bulk.write(conn, self._tenant, epoch, appends, paid=self._paid)

        return _Prepared(plans, write, refusal)

    def _plans(self, conn: Connection, batch: Sequence[Ticket]) -> tuple[list[Plan], FoldlogError | None]:
        plans = []
        for ticket, head, stored in self._with_stored(conn, batch):
            try:
                plans.append(self._planner.plan(ticket, head, stored))
            except (InvalidInput, Conflict) as error:
                try:
                    self._refuse(error)
                except FoldlogError as refusal:
                    return plans, refusal
            else:
                if self._rehearsal:
                    self._rehearsal.keep(plans[-1], stored)
        return plans, None

    def _with_stored(
        self, conn: Connection, batch: Sequence[Ticket]
    ) -> Iterator[tuple[Ticket, Head | None, Sequence[Stored]]]:
        names = {ticket.id for ticket in batch if _is_name(ticket.id)}
        found = bulk.find_heads(conn, self._tenant, names)
        ahead = [found[ticket.id] for ticket in reversed(batch) if ticket.id in found]
        stored: dict[int, list[Stored]] = {}
        for ticket in batch:
            head = found.get(ticket.id)
            if ahead and ahead[-1] is head:
                stored = bulk.find_messages(conn, _take(ahead))
            planned = self._rehearsal.find(ticket.id) if self._rehearsal and ticket.id in names else None
            yield ticket, *(planned or (head, stored.get(head.id, []) if head else []))

    def _sealed(self, conn: Connection, plans: Sequence[Plan]) -> list[Append]:
        names = {entry.actor for plan in plans for entry in plan.found.new} | {one.customer for one in plans}
        parties = bulk.ensure_parties(conn, self._tenant, [name for name in names if name])
        for plan in plans:
            if plan.customer:
                plan.head.customer = parties[plan.customer]
            for entry, draft in zip(plan.found.new, plan.drafts, strict=False):
                draft.actor = parties[entry.actor] if entry.actor else None
        return [Append(plan.head, *seal(plan.head, plan.drafts)) for plan in plans]

    def _tally(self, plans: Sequence[Plan], written: set[int]) -> list[Ticket]:
        """Count what is done, and return the rest."""
        report, overtaken = self._report, []
        for ticket, head, fresh, _, found, drafts in plans:
            if drafts and head.id not in written:
                overtaken.append(ticket)
                continue
            report.tickets += bool(found.new or not fresh)
            report.new_tickets += bool(found.new and fresh)
            report.added += len(found.new)
            report.internal += sum(entry.audience == "internal" for entry in found.new)
            report.known += found.known
            report.changed += found.changed
            report.retracted += len(found.hidden)
            report.skipped += sum(entry.message is None for entry in ticket.entries)
        return overtaken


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
