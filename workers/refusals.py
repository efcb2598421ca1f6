"""A reply that is refused has been paid for. Its usage waits here for the ticket's next summary."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

from sqlalchemy import Connection, delete, insert

from foldlog.store import payload
from foldlog.store.database import Database
from foldlog.workers.summarizers.base import Refused, Usage
from foldlog.workers.tables import refusals


@contextmanager
def noting(db: Database, conversation: int) -> Iterator[None]:
    try:
        yield
    except Refused as refused:
        usage = payload.dump(asdict(refused.usage))
        with db.connect() as conn:
            conn.execute(insert(refusals).values(conversation=conversation, usage=usage))
        raise


def collect(conn: Connection, conversation: int) -> Usage:
    """In the transaction that stores the summary, so that each is counted once."""
    taken = delete(refusals).where(refusals.c.conversation == conversation).returning(refusals.c.usage)
    return sum((Usage(**payload.decode(usage)) for usage in conn.scalars(taken)), Usage())
