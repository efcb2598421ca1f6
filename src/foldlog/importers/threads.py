"""Mail gathered into threads by its Message-ID, In-Reply-To and References headers."""

from collections.abc import Iterator
from hashlib import sha256

from foldlog.importers.entries import Entry, qualified
from foldlog.importers.mail import Mail
from foldlog.importers.staging import pack, scratch, unpack

_ENOUGH_THREADS = 3


class Threads:
    def __init__(self, account: str | None) -> None:
        self._account = account
        self._db = scratch()
        self._db.executescript("""
            CREATE TABLE mails (id text, entry blob);
            CREATE TABLE parents (id text PRIMARY KEY, parent text) WITHOUT ROWID;
            CREATE TABLE people (address text, ticket text, PRIMARY KEY (address, ticket)) WITHOUT ROWID;
        """)

    def add(self, mail: Mail) -> None:
        self._db.execute("INSERT INTO mails VALUES (?, ?)", (mail.ids[-1], pack(mail.entry)))
        root = self._root(mail.ids[0])
        for other in {self._root(id) for id in mail.ids[1:]} - {root}:
            self._db.execute("INSERT INTO parents VALUES (?, ?)", (other, root))

    def entries(self) -> Iterator[Entry]:
        """Each mail, in a ticket named for its thread's first. That id may be personal, so it is hashed."""
        for id, data in self._db.execute("SELECT id, entry FROM mails"):
            ticket = qualified("email", self._account, sha256(self._root(id).encode()).hexdigest()[:16])
            entry = unpack(data)
            people = [entry.actor, *(entry.message["source"].get("to", ()) if entry.message else ())]
            self._db.executemany(
                "INSERT OR IGNORE INTO people VALUES (?, ?)", [(one, ticket) for one in people]
            )
            yield entry._replace(ticket=ticket)

    def busiest(self) -> str | None:
        """The address that is in more threads than any other, which in a desk's mailbox is the desk's."""
        query = "SELECT address, count(*) FROM people GROUP BY 1 ORDER BY 2 DESC LIMIT 2"
        (address, most), (_, second), *_ = [*self._db.execute(query), (None, 0), (None, 0)]
        return address if most >= _ENOUGH_THREADS and most > second else None

    def close(self) -> None:
        self._db.close()

    def _root(self, id: str) -> str:
        path = [id]
        while parent := self._db.execute("SELECT parent FROM parents WHERE id = ?", path[-1:]).fetchone():
            path += parent
        self._db.executemany(
            "UPDATE parents SET parent = ? WHERE id = ?", [(path[-1], one) for one in path[:-2]]
        )
        return path[-1]
