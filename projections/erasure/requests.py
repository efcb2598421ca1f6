"""The ways to erase: a text, a customer, what has outlived its retention, and a receipt once more."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, select

from foldlog.projections.erasure import removal, scope
from foldlog.projections.erasure.receipts import Action, Receipt, TicketErasure
from foldlog.store import heads, journal, parties, read, retention
from foldlog.store.aliases import is_alias
from foldlog.store.database import Database
from foldlog.store.heads import Head
from foldlog.store.holds import Holds
from foldlog.store.ids import new_id
from foldlog.store.redaction import marks
from foldlog.store.redaction.spellings import Needle
from foldlog.store.tables import events

_EXPIRING = 100
_RETENTION = "retention"


@dataclass(frozen=True)
class Request:
    """A dry run draws up the same receipt, but takes no lock and writes nothing."""

    db: Database
    tenant: str
    actor: str | None
    reason: str | None = None
    dry_run: bool = False

    def redact(self, text: str, conversation: int | None) -> Receipt:
        """From one ticket and those that recalled from it, or from every ticket."""
        needle, name = Needle(text), scope.as_name(text)
        with self.db.transaction() as conn:
            if conversation is None:
                tickets = self._lock(conn, scope.mentioning(conn, self.tenant, needle, name))
            else:
                # All of the customer's are locked, or one could recall the text after it was passed over.
                head = heads.by_id(conn, conversation)
                theirs = scope.of_customer(conn, self.tenant, head.customer) if head.customer else []
                locked = self._lock(conn, [head.id, *theirs])
                reached = scope.recalling(conn, head)
                tickets = [one for one in locked if one.id in reached]
            losses = {
                head.id: loss for head in tickets if (loss := scope.containing(conn, head, needle, name))
            }
            speakers = scope.speakers(conn, self.tenant, [head.id for head in tickets], name)
            Holds(conn, self.tenant).refuse(head for head in tickets if speakers or head.id in losses)
            named = any(head.customer_name and name(head.customer_name) for head in tickets)
            return self._finish(
                conn,
                "redact",
                losses.values(),
                needle,
                speakers,
                kept=["The customer's id holds the text. To remove that too, erase the customer."] * named,
            )

    def erase(self, customer: str) -> Receipt:
        name, address = scope.as_name(customer), scope.as_address(customer)
        with self.db.transaction() as conn:
            mentions = scope.mentioning(conn, self.tenant, address, address) if address else set()
            self._lock(conn, [])
            party = parties.find(conn, self.tenant, customer)
            own = set() if party is None else set(scope.of_customer(conn, self.tenant, party))
            tickets, holds = self._lock(conn, own | mentions), Holds(conn, self.tenant)
            holds.refuse(head for head in tickets if head.id in own)
            losses, kept = [], []
            for head in tickets:
                if head.id in own:
                    losses.append(scope.whole(conn, head, not is_alias(head.name) and bool(name(head.name))))
                elif hold := holds.over(head):
                    kept.append(
                        f"Another customer's ticket names the address, and is under legal hold {hold}."
                    )
                elif address and (loss := scope.containing(conn, head, address, address)):
                    losses.append(loss)
            # An actor who was never a customer is a member of staff, whose name the audit needs.
            people = [party, *scope.speakers(conn, self.tenant, own, None)] if party and own else []
            receipt = self._finish(
                conn,
                "erase",
                losses,
                name,
                people,
                customer=journal.spell(party) if party and own else None,
                kept=kept,
            )
        if party and own and not self.dry_run:
            self._erase_latecomers(party, own, name)
        return receipt

    def _erase_latecomers(self, party: int, erased: set[int], name: Needle) -> None:
        """Tickets that were opened while the erasure ran. From its commit on, they have taken no writes."""
        with self.db.transaction() as conn:
            if late := set(scope.of_customer(conn, self.tenant, party)) - erased:
                losses = [scope.whole(conn, head, bool(name(head.name))) for head in self._lock(conn, late)]
                speakers = scope.speakers(conn, self.tenant, late | erased, None)
                self._finish(conn, "erase", losses, name, speakers, customer=journal.spell(party))

    def expire(self, channel: str, days: float, ids: list[int]) -> Receipt | None:
        """Those of the tickets that, once locked, are still past the channel's retention and not on hold."""
        with self.db.transaction() as conn:
            tickets, holds = self._lock(conn, ids), Holds(conn, self.tenant)
            if retention.settings(conn, self.tenant).get(channel) != days:
                return None
            due = retention.still_expired(conn, self.tenant, channel, days, ids)
            losses = [scope.whole(conn, head) for head in tickets if head.id in due and not holds.over(head)]
            return self._finish(conn, "expire", losses) if losses else None

    def reapply(self, old: Receipt) -> Receipt:
        """Do again what a restored backup has undone. Whatever has since taken an event's place is spared."""
        listed = {journal.id_of(ticket.conversation): ticket for ticket in old.tickets}
        with self.db.transaction() as conn:
            self._lock(conn, [])
            # Workers apply retention again by themselves, and only they can tell what is still idle.
            if old.action == "expire" or _is_applied(conn, self.tenant, old.id):
                return old.model_copy(update={"tickets": [], "parties": [], "reasons": [], "kept": []})
            own = scope.of_customer(conn, self.tenant, journal.id_of(old.customer)) if old.customer else []
            tickets, losses = self._lock(conn, {*listed, *own}), {}
            for head in tickets:
                was = listed.get(head.id)
                renamed = bool(was and was.renamed and not is_alias(head.name))
                if was is None or was.whole:
                    losses[head.id] = scope.whole(conn, head, renamed)
                elif loss := scope.following(conn, head, was.changes, renamed):
                    losses[head.id] = loss
            Holds(conn, self.tenant).refuse(head for head in tickets if head.id in losses)
            entries = select(events.c.seq, events.c.hash).where(
                journal.holds_event(self.tenant), read.is_kind(events, "hold", "receipt")
            )
            hashes = {seq: hash.hex() for seq, hash in conn.execute(entries)}
            update = {
                "tickets": list(losses.values()),
                "reasons": [change for change in old.reasons if hashes.get(change.seq) == change.hash],
                "actor": self.actor,
                "dry_run": self.dry_run,
            }
            receipt = old.model_copy(update=update)
            return receipt if self.dry_run else removal.carry_out(conn, receipt)

    def _lock(self, conn: Connection, ids: Collection[int]) -> list[Head]:
        if not self.dry_run:
            removal.lock(conn, self.tenant, ids)
        return scope.heads_of(conn, self.tenant, ids)

    def _finish(
        self,
        conn: Connection,
        action: Action,
        losses: Iterable[TicketErasure],
        needle: Needle | None = None,
        people: Iterable[int] = (),
        **more: Any,
    ) -> Receipt:
        receipt = Receipt(
            id=journal.spell(new_id()),
            action=action,
            tenant=self.tenant,
            at=datetime.now(UTC),
            actor=self.actor,
            reason=marks.apply(self.reason, marks.find(self.reason, needle)) if needle else self.reason,
            dry_run=self.dry_run,
            tickets=list(losses),
            parties=list(map(journal.spell, people)),
            reasons=list(scope.reasons(conn, self.tenant, needle)) if needle else [],
            **more,
        )
        return receipt if self.dry_run else removal.carry_out(conn, receipt)


def apply_retention(db: Database) -> None:
    """Erase every ticket that has outlived its channel's retention, a batch in each commit."""
    with db.connect() as conn:
        limits = [
            (tenant, *one)
            for tenant in retention.tenants(conn)
            for one in retention.settings(conn, tenant).items()
        ]
    for tenant, channel, days in limits:
        request = Request(db, tenant, _RETENTION, f"Idle for more than {days:g} days")
        for ids in overdue(db, tenant, channel, days):
            request.expire(channel, days, ids)


def overdue(db: Database, tenant: str, channel: str, days: float) -> Iterable[list[int]]:
    """Batches of the tickets that a retention of `days` would erase now."""
    after = journal.JOURNAL
    while True:
        with db.connect() as conn:
            if not (found := retention.expired(conn, tenant, channel, days, after, _EXPIRING)):
                return
            holds = Holds(conn, tenant)
            ids = [head.id for head in scope.heads_of(conn, tenant, found.values()) if not holds.over(head)]
        after = list(found)[-1]
        if ids:
            yield ids


def _is_applied(conn: Connection, tenant: str, id: str) -> bool:
    return any(entry.data["id"] == id for entry in journal.entries(conn, tenant, "receipt"))
