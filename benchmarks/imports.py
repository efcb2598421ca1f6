"""An import against a bare COPY with tiktoken, and its time and memory at ten times the size.

    python -m benchmarks.imports [DATA_FOLDER] [--messages N]

The tickets are generated, or with a folder they are copies of those in its `sgd.jsonl`. Each load runs in
a process of its own, against a private PostgreSQL with fsync on, after the vocabulary has been read.
"""

import argparse
import csv
import itertools
import json
import multiprocessing
import random
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import IO, NamedTuple

import psycopg

import foldlog
from foldlog.embedded.postgres import Postgres
from foldlog.importers import import_file
from foldlog.projections.tokens import count_text
from foldlog.store.messages import Json

TARGET_RATE, TARGET_RATIO = 30_000, 2 / 3
WORDS = (  # noqa: SIM905
    "I we you the a my your was is can please order invoice refund plan card charged twice delivery address "
    "account thanks sorry check today Friday still not arrived cancel upgrade number 4411 $40 of to for and"
).split()


class Run(NamedTuple):
    rate: float
    cpu_microseconds: float
    megabytes: float


def generated() -> Iterator[list[Json]]:
    chance = random.Random(0)
    while True:
        yield [
            {
                "role": ("user", "assistant")[turn % 2],
                "content": " ".join(chance.choices(WORDS, k=chance.randint(3, 30))),
            }
            for turn in range(chance.randint(4, 36))
        ]


def tickets(folder: Path | None, messages: int) -> Iterator[Json]:
    source: Iterable[list[Json]] = generated()
    if folder:
        lines = (folder / "sgd.jsonl").read_text(encoding="utf-8").splitlines()
        source = itertools.cycle(json.loads(line)["messages"] for line in lines)
    for number, ticket in enumerate(source):
        yield {"id": f"ticket-{number}", "messages": ticket}
        if (messages := messages - len(ticket)) <= 0:
            return


def as_lines(file: IO[str], source: Iterable[Json]) -> None:
    file.writelines(json.dumps(ticket) + "\n" for ticket in source)


def as_csv(file: IO[str], source: Iterable[Json]) -> None:
    rows = csv.writer(file)
    rows.writerow(["ticket_id", "role", "content", "created_at"])
    for ticket in source:
        for turn, message in enumerate(ticket["messages"]):
            rows.writerow([ticket["id"], message["role"], message["content"], 1_772_528_400 + turn])


def as_zendesk(file: IO[str], source: Iterable[Json]) -> None:
    for number, ticket in enumerate(source):
        comments = [
            {
                "id": turn,
                "author_id": number if message["role"] == "user" else -1,
                "html_body": f'<div class="zd-comment"><p>{message["content"]}</p></div>',
                "public": True,
                "created_at": 1_772_528_400 + turn,
            }
            for turn, message in enumerate(ticket["messages"])
        ]
        file.write(json.dumps({"id": number, "requester_id": number, "comments": comments}) + "\n")


def bare_copy(url: str, path: Path) -> int:
    with psycopg.connect(url) as conn, path.open(encoding="utf-8") as lines:
        conn.execute(
            "CREATE TABLE bare (ticket text, seq int, tokens int, message text, PRIMARY KEY (ticket, seq))"
        )
        with (cursor := conn.cursor()).copy("COPY bare FROM STDIN") as copy:
            for ticket in map(json.loads, lines):
                for seq, message in enumerate(ticket["messages"]):
                    copy.write_row((ticket["id"], seq, count_text(message["content"]), json.dumps(message)))
        return cursor.rowcount


def imported(url: str, path: Path) -> int:
    with foldlog.connect(url) as log:
        return import_file(log, path).read


def measured(load: Callable[[str, Path], int], url: str, path: Path) -> Run:
    count_text("warm")
    started, cpu = time.perf_counter(), time.process_time()
    messages = load(url, path)
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Run(messages / seconds, cpu / messages * 1e6, peak)


class Bench:
    def __init__(self, server: Postgres, folder: Path, data: Path | None) -> None:
        self.server, self.path, self.data = server, folder / "export", data

    def reset(self, write: Callable[[IO[str], Iterable[Json]], None], messages: int) -> None:
        with self.path.open("w", encoding="utf-8", newline="") as file:
            write(file, tickets(self.data, messages))
        with psycopg.connect(self.server.url(), autocommit=True) as admin:
            admin.execute("DROP DATABASE IF EXISTS imports WITH (FORCE)")
            admin.execute("CREATE DATABASE imports")
        with foldlog.connect(self.server.url("imports")) as log:
            log.migrate()

    def run(self, name: str, load: Callable[[str, Path], int] = imported) -> Run:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            run = process.submit(measured, load, self.server.url("imports"), self.path).result()
        print(f"{name:<34}{run.rate:>10,.0f}{run.cpu_microseconds:>10.1f}{run.megabytes:>10.0f}")
        return run


def compare(bench: Bench, messages: int) -> bool:
    print(f"{'':<34}{'a second':>10}{'CPU, µs':>10}{'peak MB':>10}")
    bench.reset(as_lines, messages)
    small = bench.run(f"JSON Lines, {messages:,} messages")
    bench.reset(as_lines, 10 * messages)
    large = bench.run("  ten times as many")
    bench.run("  the same again, adding nothing")
    bare = bench.run("  bare COPY with tiktoken", bare_copy)
    for name, write in (("CSV", as_csv), ("Zendesk with HTML", as_zendesk)):
        for size, label in ((messages, name), (10 * messages, "  ten times as many")):
            bench.reset(write, size)
            bench.run(label)
    print(
        f"JSON Lines: {large.rate:,.0f} a second (target {TARGET_RATE:,}), or "
        f"{large.rate / bare.rate:.2f} of a bare COPY (target {TARGET_RATIO:.2f}).\n"
        f"At ten times the size a message takes {small.rate / large.rate:.2f} times as long, "
        f"in {large.megabytes / small.megabytes:.2f} times the memory."
    )
    return large.rate >= min(TARGET_RATE, TARGET_RATIO * bare.rate)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--messages", type=int, default=50_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="foldlog-bench-") as name:
        # As root, PostgreSQL runs under another account.
        (folder := Path(name).resolve()).chmod(0o711)
        server = Postgres(folder)
        server.create()
        try:
            server.start()
            met = compare(Bench(server, folder, arguments.data), arguments.messages)
        finally:
            server.stop()
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
