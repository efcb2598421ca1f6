"""Running a turn's few statements straight on the pool's connection. Parameters are `$1`, `$2`...

A cursor's bookkeeping costs a quarter as much as the server's work. So where foldlog owns the connection
and each statement commits by itself, they are prepared and sent through psycopg's libpq wrapper instead.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import psycopg
from psycopg import errors, generators
from psycopg.abc import Transformer
from psycopg.adapt import PyFormat
from psycopg.pq import ExecStatus, Format, TransactionStatus
from psycopg.pq.abc import PGresult
from sqlalchemy import Connection
from sqlalchemy.util import await_

Rows = list[Any]

# A statement is prepared anew for each mix of NULLs and sizes of integer among its parameters.
_MOST_PREPARED = 200
_names = count()


@dataclass(slots=True)
class Direct:
    """What one connection has prepared. `Database` keeps it in the connection's `info`."""

    driver: Any
    transformer: Transformer
    prepared: dict[tuple[str, tuple[int, ...] | None], bytes] = field(default_factory=dict)

    def run(self, sql: str, params: Sequence[Any], meanwhile: Callable[[], None] | None) -> Rows:
        transformer, pgconn = self.transformer, self.driver.pgconn
        values = transformer.dump_sequence(params, [PyFormat.AUTO] * len(params))
        if (name := self.prepared.get(key := (sql, transformer.types))) is None:
            pgconn.send_prepare(name := b"foldlog_%d" % next(_names), sql.encode(), transformer.types)
            self._result()
            self.prepared[key] = name
        pgconn.send_query_prepared(name, values, transformer.formats, Format.BINARY)
        try:
            if meanwhile:
                meanwhile()
        finally:
            result = self._result()
        transformer.set_pgresult(result)
        rows: Rows = transformer.load_rows(0, result.ntuples, tuple)
        transformer.set_pgresult(None)
        return rows

    def _result(self) -> PGresult:
        waiting = self.driver.wait(generators.execute(self.driver.pgconn))
        result: PGresult = (waiting if isinstance(waiting, list) else await_(waiting))[0]
        if result.status == ExecStatus.FATAL_ERROR:
            raise errors.error_from_result(result)
        return result


def run(
    conn: Connection, sql: str, params: Sequence[Any], meanwhile: Callable[[], None] | None = None
) -> Rows:
    """`meanwhile` is called at least once, if possible while the server works."""
    direct: Direct | None = conn.info.get("direct")
    if (
        direct
        and direct.driver.autocommit
        and direct.driver.pgconn.transaction_status == TransactionStatus.IDLE
    ):
        try:
            if len(direct.prepared) < _MOST_PREPARED:
                return direct.run(sql, params, meanwhile)
        except errors.InvalidSqlStatementName:  # psycopg deallocates all statements after a rollback.
            direct.prepared.clear()
    if meanwhile:
        meanwhile()
    driver: Any = conn.connection.driver_connection
    if isinstance(driver, psycopg.Connection):
        return psycopg.RawCursor(driver).execute(sql, params, binary=True).fetchall()
    return await_(_run_async(driver, sql, params))


async def _run_async(
    driver: psycopg.AsyncConnection[tuple[Any, ...]], sql: str, params: Sequence[Any]
) -> Rows:
    return await (await psycopg.AsyncRawCursor(driver).execute(sql, params, binary=True)).fetchall()
