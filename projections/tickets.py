"""One tenant's tickets as a client sees them: read through its cache, written by compare-and-set."""

import os
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from sqlalchemy import Connection

from foldlog.projections.cache import Cache, State
from foldlog.projections.commit import Address, Commit
from foldlog.projections.intake import Filter
from foldlog.store import heads
from foldlog.store.aliases import alias
from foldlog.store.database import Database
from foldlog.store.errors import Conflict, Forbidden, InvalidInput, NotFound
from foldlog.store.heads import Head

T = TypeVar("T")


class Tickets:
    """`on_due` is called after a commit that asked for work. `filter` sees all text before its first write."""

    def __init__(
        self, db: Database, tenant: str, on_due: Callable[[], None], filter: Filter | None = None
    ) -> None:
        self.db = db
        self.tenant = tenant
        self.on_due = on_due
        self.filter = filter
        self.forget()
        _clients.add(self)

    def forget(self) -> None:
        """Drop all cached text."""
        self._cache = Cache(self.tenant)

    def read(self, conn: Connection, address: Address) -> State:
        """The ticket as it stands. One that doesn't exist yet is empty."""
        head = heads.find(conn, self.tenant, address.name) or heads.find(
            conn, self.tenant, alias(self.tenant, address.name)
        )
        if head is None:
            return State(heads.blank(self.tenant, address.name, address.channel), {}, Cache(self.tenant))
        address.check(head)
        return self._state(conn, head)

    def write(self, address: Address, step: Callable[[Commit], T], *, opens_turn: bool = False) -> T:
        """Run `step` against the ticket until what it adds is stored.

        The first attempt trusts the cache, and so costs no read. The second follows a read. Under
        contention the rest hold the ticket's lock, so that every writer gets its turn.
        A turn reads first if others wrote before the last one, as they then tend to before each.
        """
        with self.db.connect(again=True) as conn:
            state = self._cache.get(address.name)
            if state is None or (opens_turn and state.shared):
                state = self._open(conn, address)
            commit = Commit(conn, state, False, state.head)
            # A refusal may rest on a stale cache, or on not having looked up a repeated key.
            with suppress(Conflict, Forbidden, InvalidInput, NotFound):
                result = step(commit)
                if commit.events and commit.store():
                    return self._done(commit, result)
            state = self._open(conn, address)
            result = step(commit := Commit(conn, state, True, state.head))
            stored = not commit.events or commit.store()
        while not stored:
            with self.db.transaction() as conn:
                state = self._state(conn, heads.lock(conn, state.head.id))
                result = step(commit := Commit(conn, state, True, state.head))
                stored = not commit.events or commit.store()
        return self._done(commit, result)

    def _done(self, commit: Commit, result: T) -> T:
        if commit.due is not None:
            self.on_due()
        return result

    def _open(self, conn: Connection, address: Address) -> State:
        return self._state(conn, heads.ensure(conn, self.tenant, *address))

    def _state(self, conn: Connection, head: Head) -> State:
        cache = self._cache
        if head.epoch is None or head.epoch != cache.epoch:
            self._cache = cache = Cache(self.tenant, head.epoch)
        return cache.state_at(conn, head)


def _forget_in_child() -> None:
    """Another thread may have held the cache's lock at the fork."""
    for client in _clients:
        client.forget()


_clients: "weakref.WeakSet[Tickets]" = weakref.WeakSet()
os.register_at_fork(after_in_child=_forget_in_child)
