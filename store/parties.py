"""Customers and actors. Their own ids are often emails, so events name them by a surrogate."""

from sqlalchemy import Connection, select
from sqlalchemy.dialects.postgresql import insert

from foldlog.store.ids import new_id
from foldlog.store.tables import parties


def find(conn: Connection, tenant: str, name: str) -> int | None:
    found: int | None = conn.scalar(
        select(parties.c.id).where(parties.c.tenant == tenant, parties.c.name == name)
    )
    return found


def ensure(conn: Connection, tenant: str, name: str | None) -> int | None:
    if name is None:
        return None
    while (found := find(conn, tenant, name)) is None:
        conn.execute(insert(parties).values(id=new_id(), tenant=tenant, name=name).on_conflict_do_nothing())
    return found
