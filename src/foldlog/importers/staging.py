"""Entries sorted into tickets on disk, so that an export may be of any size and in any order."""

import marshal
import sqlite3
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import groupby, pairwise
from operator import itemgetter

from foldlog.importers.entries import Entry, Ticket


def scratch() -> sqlite3.Connection:
    """A database in a temporary file that has no name, so nothing outlasts the process."""
    db = sqlite3.connect("")
    db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA temp_store = FILE")
    return db


def pack(entry: Entry) -> bytes:
    return marshal.dumps((entry[:5], entry.at.timestamp() if entry.at else None, entry[6:]))


def unpack(data: bytes) -> Entry:
    first, at, rest = marshal.loads(data)
    return Entry._make((*first, None if at is None else datetime.fromtimestamp(at, UTC), *rest))


class Stage:
    def __init__(self) -> None:
        self._db = scratch()
        self._db.execute("CREATE TABLE entries (ticket blob, entry blob)")

    def add(self, entries: Iterable[Entry]) -> None:
        rows = ((entry.ticket.encode(errors="surrogatepass"), pack(entry)) for entry in entries)
        self._db.executemany("INSERT INTO entries VALUES (?, ?)", rows)

    def tickets(self) -> Iterator[Ticket]:
        rows = self._db.execute("SELECT ticket, entry FROM entries ORDER BY ticket, rowid")
        for _, group in groupby(rows, itemgetter(0)):
            yield Ticket(_in_order([unpack(data) for _, data in group]))

    def close(self) -> None:
        self._db.close()


def _in_order(entries: list[Entry]) -> list[Entry]:
    """Oldest first. Entries of one instant, or with no time, keep their place beside their neighbours."""
    times = [entry.at for entry in entries if entry.at]
    if all(earlier <= later for earlier, later in pairwise(times)):
        return entries
    keys = [entry.key for entry in entries if entry.key]
    # Listed newest first, unless an id repeats: in a log of deliveries, the later one is the edit.
    if all(earlier >= later for earlier, later in pairwise(times)) and len(set(keys)) == len(keys):
        return entries[::-1]
    time, timed = times[0], []
    for entry in entries:
        time = entry.at or time
        timed.append((time, entry))
    return [entry for _, entry in sorted(timed, key=itemgetter(0))]
