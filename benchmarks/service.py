"""What HTTP adds to a turn.

The target: over loopback, a turn takes at most twice the sum of an in-process turn and two empty FastAPI
requests. The three are interleaved, both servers are processes of their own, and the key is an
application's usual one, with the scopes read and write.
"""

import multiprocessing
import socket
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import uvicorn
from fastapi import FastAPI

import foldlog
from benchmarks.api import Api, served
from benchmarks.bench import Bench
from benchmarks.report import Target, at_most, figure, table
from foldlog.server.run import listen, url_of

TARGET = 2.0
TURNS_A_TICKET = 40
POLICY = {"budget": 4000, "system": "You are a shop's support agent. Be brief."}


def said(role: str, number: int) -> dict[str, str]:
    words = (
        "the parcel was due on Monday, and the tracking page has shown nothing new since it left the depot"
    )
    return {"role": role, "content": f"About order {4400 + number}: {words}."}


def serve_nothing(listener: socket.socket) -> None:
    app = FastAPI()

    @app.post("/")
    async def empty() -> None:
        pass

    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])


@contextmanager
def empty_server() -> Iterator[Api]:
    with listen("127.0.0.1", 0) as listener:
        process = multiprocessing.get_context("spawn").Process(target=serve_nothing, args=(listener,))
        process.start()
        address = url_of(listener)
    try:
        with closing(Api(address)) as api:
            yield api
    finally:
        process.terminate()
        process.join()


def measure(url: str, turns: int) -> dict[str, float]:
    """The median milliseconds of each."""
    with foldlog.connect(url) as log:
        log.set_policy("default", POLICY)

        def in_process(number: int) -> None:
            ticket = log.conversation(f"local-{number // TURNS_A_TICKET}")
            prompt = ticket.prompt(said("user", number))
            prompt.to_openai()
            ticket.append(said("assistant", number), reply_to=prompt)

        def through_http(number: int) -> None:
            ticket = f"/v1/tickets/remote-{number // TURNS_A_TICKET}"
            prompt = api.post(f"{ticket}/prompts", messages=[said("user", number)])
            api.post(f"{ticket}/messages", messages=[said("assistant", number)], reply_to=prompt["seq"])

        def two_empty_requests(number: int) -> None:
            nothing.post("/")
            nothing.post("/")

        with served(url, ["read", "write"]) as api, empty_server() as nothing:
            times: dict[Callable[[int], None], list[float]] = {
                step: [] for step in (in_process, through_http, two_empty_requests)
            }
            for first in range(0, turns + TURNS_A_TICKET, TURNS_A_TICKET):
                for step, taken in times.items():
                    for number in range(first, first + TURNS_A_TICKET):
                        started = time.perf_counter()
                        step(number)
                        taken.append(time.perf_counter() - started)
    return {step.__name__: statistics.median(taken[TURNS_A_TICKET:]) * 1000 for step, taken in times.items()}


def run(bench: Bench) -> list[Target]:
    with bench.store() as url:
        medians = measure(url, bench.pick(1000, TURNS_A_TICKET))
    inside, outside, empty = medians.values()
    names = "A turn in process", "A turn through HTTP", "Two empty requests"
    table("Over loopback.", ["", "Median, ms"], zip(names, map(figure, medians.values()), strict=True))
    return [
        at_most(
            "A turn through HTTP, against one in process and two empty requests",
            outside / (inside + empty),
            TARGET,
        )
    ]
