"""Each tenant's journal: a chained log, like a ticket's, of what was done to the store and by whom."""

from typing import Any

from sqlalchemy import Connection

from foldlog.store import heads, parties, payload
from foldlog.store.append import append
from foldlog.store.events import Draft

# No caller can give a ticket this name.
JOURNAL = ""


def lock(conn: Connection, tenant: str) -> heads.Head:
    """Until the transaction ends, no one else changes the tenant's policies or writes to its journal."""
    return heads.lock(conn, heads.ensure(conn, tenant, JOURNAL, None, None).id)


def write(conn: Connection, tenant: str, kind: str, data: dict[str, Any], actor: str | None) -> int:
    """Add an entry in the caller's transaction, and return its seq."""
    head = lock(conn, tenant)
    draft = Draft(kind, payload.dump(data), "internal", actor=parties.ensure(conn, tenant, actor))
    return append(conn, head, [draft]).seq
