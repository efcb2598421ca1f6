"""Keep a table of first-response times up to date from the feed.

    python examples/first_response_time.py metrics.db [--wait]

The table and the cursor are saved in one transaction, so a run that stops loses nothing and counts nothing
twice.
"""

import argparse
import sqlite3
from contextlib import closing

import foldlog

SCHEMA = """
    CREATE TABLE IF NOT EXISTS first_response (
        ticket TEXT PRIMARY KEY, channel TEXT, asked_at REAL, seconds REAL
    );
    CREATE TABLE IF NOT EXISTS progress (id INTEGER PRIMARY KEY, cursor TEXT);
"""
ASKED = "INSERT OR IGNORE INTO first_response (ticket, channel, asked_at) VALUES (?, ?, ?)"
ANSWERED = "UPDATE first_response SET seconds = ? - asked_at WHERE ticket = ? AND seconds IS NULL"
REPORT = "SELECT channel, count(*), count(seconds), avg(seconds) FROM first_response GROUP BY channel"


def update(log: foldlog.Log, db: sqlite3.Connection, wait: bool = False) -> None:
    db.executescript(SCHEMA)
    (cursor,) = db.execute("SELECT max(cursor) FROM progress").fetchone()
    # An internal note is no response, and nor is a tool call.
    for event in log.follow(after=cursor, wait=wait, kind="message", audience="customer"):
        at = (event.source_at or event.recorded_at).timestamp()
        with db:
            if event.role == "user":
                db.execute(ASKED, (event.ticket, event.channel, at))
            elif event.role == "assistant" and (event.erased or event.data.get("content")):
                db.execute(ANSWERED, (at, event.ticket))
            db.execute("REPLACE INTO progress VALUES (1, ?)", (event.cursor,))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", nargs="?", default=":memory:", help="the SQLite file to keep it in")
    parser.add_argument("--wait", action="store_true", help="keep following")
    arguments = parser.parse_args()
    with foldlog.connect() as log, closing(sqlite3.connect(arguments.table)) as db:
        update(log, db, arguments.wait)
        for channel, asked, answered, seconds in db.execute(REPORT):
            print(f"{channel}: {answered} of {asked} answered, in {seconds or 0:.0f} s on average")


if __name__ == "__main__":
    main()
