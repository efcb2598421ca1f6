"""What to append to one ticket, checked and counted before anything is written."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from foldlog.importers import matching
from foldlog.importers.entries import Entry, Report, Ticket, located
from foldlog.importers.matching import Difference
from foldlog.importers.sides import Sides
from foldlog.importers.staging import scratch
from foldlog.projections.intake import Filter, incoming
from foldlog.store import heads, payload
from foldlog.store.append import hash_key
from foldlog.store.bulk import Stored
from foldlog.store.errors import InvalidInput
from foldlog.store.events import Draft, check_time
from foldlog.store.heads import Head
from foldlog.store.names import check_name


class Plan(NamedTuple):
    """`drafts` opens with one for each new entry. `customer` is for a ticket that has none yet."""

    ticket: Ticket
    head: Head
    fresh: bool
    customer: str | None
    found: Difference
    drafts: list[Draft]


@dataclass
class Planner:
    tenant: str
    channel: str | None
    filter: Filter | None
    sides: Sides
    report: Report

    def plan(self, ticket: Ticket, head: Head | None, stored: Sequence[Stored]) -> Plan:
        entries, first = matching.distinct(ticket.entries), ticket.entries[0]
        if not ticket.verbatim:
            opener = next((message.actor for message in stored if message.role == "user"), None)
            known = matching.customer_of(entries) or (head.customer_name if head else None)
            entries = self.sides.settle(entries, known, opener)
        customer = matching.customer_of(entries)
        if not (customer or ticket.verbatim or (head and (head.customer or head.customer_name))):
            customer = self.sides.evident_customer(entries)
        channel = self.channel or next((entry.channel for entry in entries if entry.channel), None)
        fresh, head = head is None, head or heads.blank(self.tenant, ticket.id, channel)
        try:
            for field, name in (("ticket id", ticket.id), ("channel", channel), ("customer", customer)):
                if name is not None:
                    check_name(name, field)
            found = matching.compare(entries, head, stored, self.filter)
        except InvalidInput as error:
            raise located(error, first.place) from None
        matching.check_customer(first, customer, head, found)
        if head.customer is not None and head.customer_name is None and found.new:
            self.report.note("Tickets whose customer was erased take no more messages.")
            found.known, found.new = found.known + len(found.new), []
        drafts = []
        for seq, entry in enumerate(found.new, head.seq + 1):
            try:
                drafts.append(self._draft(entry, head, seq))
            except InvalidInput as error:
                number = next(n for n, one in enumerate(entries, 1) if one is entry)
                raise located(error, entry.place + f", message {number}" * ticket.verbatim) from None
        reason = payload.dump({"reason": "Made private or redacted at the desk"})
        drafts += (
            Draft("retraction", reason, one.audience, "message", one.seq, one.seq) for one in found.hidden
        )
        customer = None if head.customer or head.customer_name else customer
        if customer and not fresh:
            drafts.append(Draft("customer", "{}"))
        return Plan(ticket, head, fresh, customer, found, drafts)

    def _draft(self, entry: Entry, head: Head, seq: int) -> Draft:
        taken = incoming(entry.message, self.filter)
        draft = Draft("message", taken.payload, entry.audience, taken.message.role, tokens=taken.tokens)
        if entry.key is not None:
            draft.key, draft.through = hash_key(head.id, entry.key), seq
        if entry.at:
            draft.source_at = check_time(entry.at, "time")
        if entry.actor:
            check_name(entry.actor, "author")
        return draft


class Rehearsal:
    """What a dry run would have stored, so that a ticket that comes twice is judged as in a real run."""

    def __init__(self) -> None:
        self._db = scratch()
        self._db.execute("CREATE TABLE tickets (id text PRIMARY KEY, state blob)")

    def keep(self, plan: Plan, stored: Sequence[Stored]) -> None:
        if plan.drafts:
            plan.head.customer_name = plan.customer or plan.head.customer_name
            added = [
                Stored(draft.key, draft.label, draft.audience, entry.actor, draft.source_at, draft.payload)
                for entry, draft in zip(plan.found.new, plan.drafts, strict=False)
            ]
            state = pickle.dumps((plan.head, [*stored, *added]))
            self._db.execute("REPLACE INTO tickets VALUES (?, ?)", (plan.ticket.id, state))

    def find(self, id: str) -> tuple[Head, list[Stored]] | None:
        row = self._db.execute("SELECT state FROM tickets WHERE id = ?", (id,)).fetchone()
        return pickle.loads(row[0]) if row else None

    def close(self) -> None:
        self._db.close()
