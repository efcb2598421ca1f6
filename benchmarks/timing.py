"""Taking times and peak memory."""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from statistics import median
from typing import NamedTuple

from foldlog.projections.tokens import count_text


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def timed(task: Callable[[], object]) -> float:
    started = time.perf_counter()
    task()
    return time.perf_counter() - started


def medians(rounds: int, *tasks: Callable[[], object]) -> list[float]:
    """Seconds for each task, taken in turn so that a busy machine slows them alike."""
    taken = [[timed(task) for task in tasks] for _ in range(rounds)]
    return [median(one) for one in zip(*taken, strict=True)]


def apart(task: Callable[[], object]) -> Cost:
    """Run a task in a process of its own, once that has read the vocabulary."""
    # A spawned process would start with this one's peak memory as its own.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
        return process.submit(_cost, task).result()


def _cost(task: Callable[[], object]) -> Cost:
    count_text("warm")
    cpu = time.process_time()
    seconds = timed(task)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Cost(seconds, time.process_time() - cpu, peak)
