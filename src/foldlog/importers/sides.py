"""Who is the customer and who the desk, where an export names authors and no roles."""

import re
from collections.abc import Iterable, Sequence
from hashlib import sha256

from foldlog.importers.entries import Entry, Report, Ticket
from foldlog.store.messages import Json

_BOUNCE = re.compile(r"[^@]*$|(?:mailer-daemon|postmaster)@")


class Sides:
    """`agents` are the desk's people as the user named them: ids, names, addresses and `@domain`s."""

    def __init__(self, agents: Iterable[str], report: Report) -> None:
        self._agents = {agent.lower() for agent in agents}
        self._report = report
        self.mailbox: str | None = None

    def settle(self, entries: list[Entry], customer: str | None, opener: str | None) -> list[Entry]:
        """Give every message a role. `opener` wrote the first customer's message that is stored already."""
        said = [entry for entry in entries if entry.message]
        if said and _source(said[0]).get("desk") == "email":
            return self._settle_mail(said, customer)
        if all(map(_role, said)):
            return entries
        writers = [entry for entry in entries if _role(entry) == "user"]
        users = {customer, opener, *(entry.actor for entry in writers)} - {None}
        if not self._agents and not (users & {entry.actor for entry in entries} or opener or writers):
            users |= self._guess(said, customer)
        settled = []
        for entry in entries:
            if entry.message and _role(entry) is None:
                by_desk = self._is_agent(entry) if self._agents else entry.actor not in users
                by_desk = by_desk or (entry.audience == "internal" and entry.actor not in users)
                entry = entry._replace(message={**entry.message, "role": "assistant" if by_desk else "user"})
            settled.append(entry)
        return settled

    def apart(self, ticket: Ticket) -> list[Ticket]:
        """People who answer one circular share a thread. Each but the first gets a ticket of their own."""
        said = [entry for entry in ticket.entries if entry.message]
        if not said or _source(said[0]).get("desk") != "email":
            return [ticket]
        domains = {_domain(address) for address in self._mailboxes(said)}

        def outsiders(entry: Entry) -> list[str]:
            people = (entry.actor or "", *_source(entry).get("to", ()))
            strangers = (one for one in people if not (self._names_agent(one) or _domain(one) in domains))
            return [one for one in strangers if not _BOUNCE.match(one)]

        opened_with_customer = outsiders(said[0]) and not _source(said[0]).get("reply")
        if opened_with_customer or not (domains or self._agents):
            return [ticket]
        homes: dict[str, str] = {}
        parts: dict[str, list[Entry]] = {}
        for entry in ticket.entries:
            people = outsiders(entry)
            home = next((homes[one] for one in people if one in homes), None)
            if home is None and homes and entry.actor in people:
                home = f"{ticket.id}-{sha256(people[0].encode()).hexdigest()[:8]}"
            home = home or ticket.id
            for one in people:
                homes.setdefault(one, home)
            parts.setdefault(home, []).append(entry._replace(ticket=home))
        return [Ticket(entries) for entries in parts.values()]

    def evident_customer(self, entries: Sequence[Entry]) -> str | None:
        """Where the export names none: the first to write on the customer's side."""
        asked = (entry for entry in entries if _role(entry) == "user" and entry.audience == "customer")
        first = next(asked, None)
        if first and first.actor and not first.party:
            self._report.note(
                "Two people may share a name, so tickets whose writer has no id or address get no customer, "
                "and erasing a customer misses them: see --column customer=NAME."
            )
        return first.party if first else None

    def _guess(self, entries: list[Entry], customer: str | None) -> set[str | None]:
        public = [entry for entry in entries if entry.audience == "customer" and not _role(entry)]
        # Whoever writes notes is of the desk, even if they opened the ticket.
        staff = {entry.actor for entry in entries if entry.audience == "internal"}
        first = min(public, key=lambda entry: entry.actor in staff, default=None)
        # A desk spells its requester as it does its authors. A table's two columns may differ.
        if first is None or (customer and _source(first).get("desk")):
            return set()
        self._report.note(
            "The export gives no roles, so a ticket's first writer is its customer: see --agent."
        )
        return {first.actor}

    def _is_agent(self, entry: Entry) -> bool:
        return any(map(self._names_agent, [entry.actor or "", *_source(entry).get("author", {}).values()]))

    def _names_agent(self, name: str) -> bool:
        return name.lower() in self._agents or _domain(name.lower()) in self._agents

    def _mailboxes(self, entries: list[Entry]) -> set[str]:
        """The desk's addresses as the mail shows them, unless the user has named them."""
        desk = {self.mailbox or "", *(box for entry in entries for box in _source(entry).get("mailbox", ()))}
        return set() if self._agents else desk - {""}

    def _settle_mail(self, entries: list[Entry], customer: str | None) -> list[Entry]:
        desk = self._mailboxes(entries)
        customer = customer or self._correspondent(entries, desk)
        if not (desk or self._agents):
            mails = (entry for entry in entries if entry.actor == customer)
            desk = {address for entry in mails for address in _source(entry).get("to", ())[:1]}
        domains = {_domain(address) for address in desk}
        settled = []
        for entry in entries:
            sender, to = entry.actor or "", _source(entry).get("to", ())
            by_desk = sender != customer and (self._names_agent(sender) or _domain(sender) in domains)
            by_desk |= sender != customer and not self._agents and customer in to and not desk & set(to)
            if not by_desk and customer not in (sender, *to) and not _BOUNCE.match(sender):
                self._report.note(
                    "Some threads have mail from a second outsider, who did not copy the customer. "
                    "It is kept there as an internal note."
                )
            settled.append(
                entry._replace(
                    message={**(entry.message or {}), "role": "assistant" if by_desk else "user"},
                    # A mail that the customer was not sent is a side conversation.
                    audience=entry.audience if customer in (sender, *to) else "internal",
                    customer=customer,
                )
            )
        return settled

    def _correspondent(self, entries: Sequence[Entry], desk: set[str]) -> str | None:
        """The thread's first sender or recipient who is not of the desk."""
        entries = [entry for entry in entries if not _BOUNCE.match(entry.actor or "")] or entries
        people = [one for entry in entries for one in (entry.actor or "", *_source(entry).get("to", ()))]
        if self._agents:
            return next((one for one in people if not self._names_agent(one)), None)
        self._report.note(
            f"{self.mailbox} is taken to be the desk's address: see --agent."
            if self.mailbox
            else "Unless it was delivered to them, a thread's first sender is its customer: see --agent."
        )
        outsiders = [one for one in people if one not in desk]
        # A customer who writes to the desk may share its mail provider, and so its domain.
        if desk & set(_source(entries[0]).get("to", ())) and people[0] not in desk:
            return people[0]
        domains = {_domain(address) for address in desk}
        return next(
            (one for one in outsiders if _domain(one) not in domains), outsiders[0] if outsiders else None
        )


def _role(entry: Entry) -> str | None:
    return entry.message["role"] if entry.message else None


def _source(entry: Entry) -> Json:
    return entry.message.get("source", {}) if entry.message else {}


def _domain(address: str) -> str:
    return "@" + address.rpartition("@")[2]
