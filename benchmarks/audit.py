"""Search, verify and export on a million events, and what the audit side costs a turn.

    python -m benchmarks.audit [--events N]

The tickets are generated, with words of Zipf frequency, in a private PostgreSQL with fsync on. Verify and
each export run in a process of their own, for their peak memory.
"""

import argparse
import itertools
import multiprocessing
import random
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import psycopg

import foldlog
from foldlog.embedded.postgres import Postgres
from foldlog.projections.search import index
from foldlog.store import bulk, heads, payload
from foldlog.store.chain import seal
from foldlog.store.events import Draft

TICKET, PAGE = 50, 50
COMMONEST, RARE = "the", "zanzibar"
MOST_READS, MOST_SECONDS, LEAST_RATE, LEAST_SHARE, MOST_MEGABYTES, MOST_SLOWDOWN = (
    20,
    1,
    50_000,
    1 / 3,
    200,
    1.05,
)


def texts(events: int) -> Iterator[str]:
    """About twenty words each. The rare word is in a page's worth of them, evenly spread."""
    chance = random.Random(0)
    made_up = ("".join(chance.choices("bcdfghklmnprtvwaeiou", k=chance.randint(4, 9))) for _ in range(50_000))
    words = [COMMONEST, "order", "refund", *made_up]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    for number in itertools.count():
        text = " ".join(chance.choices(words, cum_weights=weights, k=chance.randint(5, 35)))
        yield f"{text} {RARE}" if number % (events // PAGE) == 0 else text


def fill(log: foldlog.Log, events: int) -> None:
    said = texts(events)
    for first in range(0, events // TICKET, 200):
        numbers = range(first, min(first + 200, events // TICKET))
        with log.db.connect() as conn:
            epoch = bulk.epoch(conn, log.tenant)
            customers = bulk.ensure_parties(conn, log.tenant, {f"c-{number // 2}" for number in numbers})
        appends = []
        for number in numbers:
            head = heads.blank(log.tenant, f"t-{number}", "chat", customers[f"c-{number // 2}"])
            drafts = [
                Draft("message", payload.dump({"role": role, "content": next(said)}), label=role, tokens=25)
                for role in ("user", "assistant") * (TICKET // 2)
            ]
            appends.append(bulk.Append(head, *seal(head, drafts)))
        with log.db.transaction() as conn:
            bulk.write(conn, log.tenant, epoch, appends, paid=False)


def medians(rounds: int, *tasks: Callable[[], object]) -> list[float]:
    """Seconds for each task. They take turns, in a changing order, so that a busy machine slows them alike."""
    chance, times = random.Random(0), {task: list[float]() for task in tasks}
    for _ in range(rounds):
        for task in chance.sample(tasks, len(tasks)):
            times[task].append(timed(task))
    return list(map(statistics.median, times.values()))


def timed(task: Callable[[], object]) -> float:
    started = time.perf_counter()
    task()
    return time.perf_counter() - started


def searches(log: foldlog.Log) -> bool:
    def page(text: str | None = None, **filters: str) -> None:
        assert len(list(log.search(text, limit=PAGE, **filters))) == PAGE  # type: ignore[arg-type]

    def by_key() -> None:
        assert len(list(itertools.islice(log.conversation("t-7").history(), PAGE))) == PAGE

    read, rare, common, customer, both = medians(
        15,
        by_key,
        partial(page, RARE),
        partial(page, COMMONEST),
        partial(page, COMMONEST, customer="c-7"),
        partial(page, "order refund", role="user"),
    )
    print(f"A page of {PAGE} by primary key{1000 * read:>18.1f} ms")
    print(f"A rare word{1000 * rare:>34.1f} ms, {rare / read:.1f} times that (target {MOST_READS})")
    print(f"The commonest word{1000 * common:>27.1f} ms (target {1000 * MOST_SECONDS})")
    print(f"The same, for one customer{1000 * customer:>19.1f} ms")
    print(f"Two common words and a role{1000 * both:>18.1f} ms")
    return rare <= MOST_READS * read and common < MOST_SECONDS


def whole(task: str, url: str) -> tuple[float, float]:
    """The seconds and the peak megabytes of one pass over the log."""
    started = time.perf_counter()
    if task == "COPY":
        with psycopg.connect(url) as conn, conn.cursor().copy("COPY foldlog.events TO STDOUT") as copy:
            sum(map(len, copy))
    else:
        with foldlog.connect(url) as log:
            if task == "verify":
                assert log.verify().ok
            else:
                sum(map(len, log.export(format="csv" if "CSV" in task else "jsonl")))
    return time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def passes(url: str, events: int) -> bool:
    rates, met = {}, True
    for task in ("COPY", "verify", "export", "export as CSV"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
            seconds, megabytes = process.submit(whole, task, url).result()
        rate = rates[task] = events / seconds
        print(f"{task:<16}{rate:>10,.0f} a second, {rate / rates['COPY']:.2f} of COPY, {megabytes:.0f} MB")
        met &= rate >= min(LEAST_RATE, LEAST_SHARE * rates["COPY"]) and megabytes < MOST_MEGABYTES
    print(f"(targets: {LEAST_RATE:,} a second or {LEAST_SHARE:.2f} of COPY, in {MOST_MEGABYTES} MB)")
    return met


def turns(server: Postgres) -> bool:
    """Against a store with no guard on erasure and no search index."""
    bare, full = create(server, "bare"), create(server, "full")
    with psycopg.connect(bare) as conn:
        conn.execute("DROP TRIGGER only_erasure ON foldlog.events; DROP TABLE foldlog.search_entries")
    with (
        foldlog.connect(bare) as one,
        foldlog.connect(full) as two,
        foldlog.connect(full, mask_cards=True) as three,
    ):

        def turn(ticket: foldlog.Ticket) -> None:
            prompt = ticket.prompt(
                {"role": "user", "content": "Where is my order 48213? It was due on Friday."}
            )
            ticket.append({"role": "assistant", "content": "It left the warehouse today."}, reply_to=prompt)

        tasks = []
        for number, log in enumerate((one, two, three)):
            log.set_policy("default", {"strategy": "trim", "budget": 4000})
            tasks.append(partial(turn, log.conversation(f"t-{number}")))
        before, after, masked = medians(1500, *tasks)
    print(
        f"A warm turn: {1000 * after:.2f} ms, {after / before:.3f} times the bare one (target {MOST_SLOWDOWN})"
    )
    print(f"With cards masked: {masked / before:.3f} times")
    return after <= MOST_SLOWDOWN * before


def create(server: Postgres, name: str) -> str:
    with psycopg.connect(server.url(), autocommit=True) as admin:
        admin.execute(f'CREATE DATABASE "{name}"')
    with foldlog.connect(server.url(name)) as log:
        log.migrate()
    return server.url(name)


def measure(server: Postgres, events: int) -> bool:
    quick = turns(server)
    with (
        foldlog.connect(url := create(server, "audit")) as log,
        psycopg.connect(url, autocommit=True) as conn,
    ):
        fill(log, events)
        print(f"Indexing: {events / timed(partial(index.catch_up, log.db)):,.0f} events a second")
        conn.execute("VACUUM ANALYZE")  # As autovacuum soon would, but not in the middle of a timing.
        for table in ("events", "search_entries"):
            size = conn.execute("SELECT pg_total_relation_size(%s)", [f"foldlog.{table}"]).fetchall()[0][0]
            print(f"{table}: {size / events:.0f} bytes an event")
        found, streamed = searches(log), passes(url, events)
        print(f"Erasing a customer: {1000 * timed(partial(log.erase, customer='c-9')):.0f} ms")
        print(f"Redacting a word everywhere: {timed(partial(log.redact, RARE)):.1f} s")
    return quick and found and streamed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--events", type=int, default=1_000_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="foldlog-bench-") as name:
        # As root, PostgreSQL runs under another account.
        (folder := Path(name).resolve()).chmod(0o711)
        server = Postgres(folder)
        server.create()
        try:
            server.start()
            met = measure(server, arguments.events)
        finally:
            server.stop()
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
