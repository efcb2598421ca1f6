"""The slowest turns while a worker folds with a model that takes two seconds.

Turns come at a steady rate, on one ticket after another. Spells under `trim`, in which the worker has no folds,
alternate with spells under `summary`. The model is a stand-in on loopback, in a process of its own.
"""

import itertools
import multiprocessing
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from multiprocessing.connection import Connection
from statistics import quantiles
from typing import Any

import foldlog
from benchmarks.bench import Bench, await_workers, live_worker
from benchmarks.lanes import Lane, settle
from benchmarks.peers.ours import Foldlog
from benchmarks.report import Target, at_most, ms, table
from benchmarks.strategies import folding_policy, summaries

MODEL_SECONDS, RATE, SIZE, CONCURRENCY = 2, 100, 100, 32
SUMMARY = "The customer reports several faults in their warehouse system, and the agent has suggested fixes. "


def serve_model(pipe: Connection, delay: Any) -> None:
    from tests.standins.model import ModelServer

    def answer(request: object) -> str:
        time.sleep(delay.value)
        return SUMMARY * 10

    with ModelServer() as server:  # type: ignore[no-untyped-call]
        server.default = answer
        pipe.send(server.summarizer())
        pipe.recv()


@contextmanager
def stand_in() -> Iterator[tuple[dict[str, str], Any]]:
    """A policy's `summarizer`, and the model's delay, whose `value` can be set."""
    context = multiprocessing.get_context("spawn")
    (ours, theirs), delay = context.Pipe(), context.Value("d", 0)
    process = context.Process(target=serve_model, args=(theirs, delay))
    process.start()
    theirs.close()
    try:
        yield ours.recv(), delay
    finally:
        process.kill()
        process.join()


async def spell(lane: Lane, turns: int) -> None:
    started = time.perf_counter()
    for number, ticket in zip(range(turns), itertools.cycle(lane.lengths)):
        time.sleep(max(0, started + number / RATE - time.perf_counter()))
        await lane.measure(ticket)


def p99(lane: Lane) -> float:
    return quantiles(lane.seconds, n=100, method="inclusive")[-1]


async def run(bench: Bench) -> list[Target]:
    tickets, spells, turns = bench.pick((50, 2, 600), (10, 1, 100))
    async with AsyncExitStack() as exits:
        url = exits.enter_context(bench.store())
        log = exits.enter_context(foldlog.connect(url))
        summarizer, delay = exits.enter_context(stand_in())
        policy = folding_policy(bench.dialogue.keep) | {"summarizer": summarizer}
        quiet, busy = lanes = [
            Lane(await exits.enter_async_context(client), SIZE)
            for client in (Foldlog(url, bench.dialogue), Foldlog(url, bench.dialogue, 1, **policy))
        ]
        for lane in lanes:
            await lane.fill(tickets, spells * turns // tickets)
        exits.enter_context(live_worker(url, "--concurrency", str(CONCURRENCY)))
        for lane in lanes:
            # Else every ticket's fold would fall due in the same round.
            for number, ticket in enumerate(lane.lengths):
                for _ in range(1 + number % 8):
                    await lane.play(ticket)
        await_workers(log)
        settle(lanes)
        delay.value, before = MODEL_SECONDS, summaries(log, busy)
        for lane in lanes * spells:
            await spell(lane, turns)
            await_workers(log)
        for lane in lanes:
            await lane.check()
        if not (folds := summaries(log, busy) - before):
            raise RuntimeError("Nothing was folded, so the figures are void.")
    table(
        f"{spells * turns:,} turns each, at {RATE} a second on {tickets} tickets. A fold takes {MODEL_SECONDS} s.",
        ["Strategy", "Folds", "Median, ms", "p99, ms", "Slowest, ms"],
        (
            [name, made, ms(lane.median), ms(p99(lane)), ms(max(lane.seconds))]
            for name, made, lane in (("`trim`", 0, quiet), ("`summary`", folds, busy))
        ),
    )
    return [at_most("p99 while workers fold, against p99 without folds", p99(busy) / p99(quiet), 1.5)]
