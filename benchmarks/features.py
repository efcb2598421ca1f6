"""Every feature but the turn, through Python, the CLI and HTTP, on a small input and on one ten times as large.

No worker runs, so nothing else takes the machine. The last table ranks the gaps: growth beyond what the job
needs, and time beyond that of a bare read or write of as many rows.
"""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from statistics import median
from typing import NamedTuple

import psycopg

import foldlog
from benchmarks.api import served
from benchmarks.bench import Bench
from benchmarks.desk import SHORT, Desk, Feature
from benchmarks.report import Target, figure, ms, table
from foldlog.server.keys import SCOPES

WAYS = {"python": "Python", "http": "HTTP", "cli": "CLI", "bare": "Bare"}
ROUNDS, SECONDS, WORST = 15, 1, 12
SLACK_IN_GROWTH, SLACK_OVER_BARE = 1.2, 5


class Pair(NamedTuple):
    small: float
    large: float


class Timed(NamedTuple):
    feature: Feature
    ways: dict[str, Pair]


def once(feature: Feature, way: str) -> float:
    if feature.prepare:
        feature.prepare()
    started = time.perf_counter()
    done = getattr(feature, way)()
    seconds = time.perf_counter() - started
    if not done:
        raise RuntimeError(f"{feature.name} did nothing through {WAYS[way]}.")
    return seconds


def both(small: Feature, large: Feature, way: str, rounds: int) -> Pair:
    """Medians of as many rounds as there is time for. An untimed one pays for imports, which the CLI pays always."""
    if way != "cli":
        once(small, way)
        once(large, way)
    deadline, taken = time.perf_counter() + SECONDS, list[Pair]()
    while not taken or (len(taken) < rounds and time.perf_counter() < deadline):
        taken.append(Pair(once(small, way), once(large, way)))
    return Pair(*map(median, zip(*taken, strict=True)))


def measure(bench: Bench, size: int) -> list[Timed]:
    with ExitStack() as exits:
        desks = []
        for messages in (size, 10 * size):
            url = exits.enter_context(bench.store())
            log, api = exits.enter_context(foldlog.connect(url)), exits.enter_context(served(url, SCOPES))
            conn = exits.enter_context(psycopg.connect(url, autocommit=True))
            desks.append(desk := Desk(url, log, api, conn, bench.dialogue, messages))
            desk.fill()
        rounds, found = bench.pick(ROUNDS, 1), []
        for small, large in zip(*(desk.features() for desk in desks), strict=True):
            ways = {way: both(small, large, way, rounds) for way in WAYS if getattr(small, way)}
            found.append(Timed(small, ways))
        return found


def gaps(one: Timed) -> Iterator[tuple[float, str, str]]:
    """Each with how many times too slow it is. The CLI's times are mostly its start, so they have no say."""
    (small, large), need = one.ways["python"], 10 if one.feature.grows else 1
    yield (
        large / small / need / SLACK_IN_GROWTH,
        one.feature.name,
        f"grows {figure(large / small)}×, not {need}×",
    )
    if bare := one.ways.get("bare"):
        yield large / bare.large / SLACK_OVER_BARE, one.feature.name, f"{figure(large / bare.large)}× bare"
    over = one.ways["http"].large / large
    yield over / SLACK_OVER_BARE, one.feature.name, f"HTTP takes {figure(over)}× Python"


def run(bench: Bench) -> list[Target]:
    size = bench.pick(1000, 60)
    found = measure(bench, size)
    table(
        f"Median milliseconds, small → large. Small is one ticket of {size:,} messages and {size // SHORT} of "
        f"{SHORT}, a huge message as long as {size // 2} others, and {size // 5} messages to compare.",
        ["Feature", "Should be", *WAYS.values()],
        (
            [
                feature.name,
                "linear" if feature.grows else "flat",
                *(" → ".join(map(ms, ways.get(way, ()))) for way in WAYS),
            ]
            for feature, ways in found
        ),
        words=2,
    )
    worst = sorted((gap for one in found for gap in gaps(one)), reverse=True)[:WORST]
    rows = [(name, gap) for excess, name, gap in worst if excess > 1]
    table("The widest gaps on the large input, the worst first.", ["Feature", "Gap"], rows, words=2)
    return []
