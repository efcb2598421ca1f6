"""What HTTP adds to a turn: `python -m benchmarks.service`.

The target: over loopback, a turn takes at most twice the sum of an in-process turn and two empty FastAPI
requests. The three are interleaved, both servers are processes of their own, and the key is an
application's usual one, with the scopes read and write.
"""

import argparse
import http.client
import json
import multiprocessing
import socket
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import uvicorn
from fastapi import FastAPI

import foldlog
from foldlog.demo import scratch_store
from foldlog.server import keys
from foldlog.server.run import listen, url_of

TARGET = 2.0
TURNS_A_TICKET = 40
POLICY = {"budget": 4000, "system": "You are a shop's support agent. Be brief."}
Post = Callable[[str, dict[str, Any]], Any]


def said(role: str, number: int) -> dict[str, str]:
    words = (
        "the parcel was due on Monday, and the tracking page has shown nothing new since it left the depot"
    )
    return {"role": role, "content": f"About order {4400 + number}: {words}."}


def serve_foldlog(listener: socket.socket, url: str) -> None:
    import logging

    from foldlog.server.app import create_app
    from foldlog.server.run import Server

    # As `foldlog serve` does, it writes a line for each request.
    logging.basicConfig(filename="/dev/null", format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("foldlog.server").setLevel(logging.INFO)
    with foldlog.connect(url) as log:
        Server(create_app(log)).run([listener])


def serve_nothing(listener: socket.socket, url: str) -> None:
    app = FastAPI()

    @app.post("/")
    async def empty() -> None:
        pass

    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])


@contextmanager
def serving(main: Callable[[socket.socket, str], None], url: str, token: str) -> Iterator[Post]:
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    with listen("127.0.0.1", 0) as listener:
        process = multiprocessing.get_context("spawn").Process(target=main, args=(listener, url))
        process.start()
        address = url_of(listener).removeprefix("http://")

    def post(path: str, body: dict[str, Any]) -> Any:
        connection.request("POST", path, json.dumps(body).encode(), headers)
        response = connection.getresponse()
        if response.status >= 300:
            raise RuntimeError(response.read().decode())
        return json.load(response)

    try:
        with closing(http.client.HTTPConnection(address)) as connection:
            yield post
    finally:
        process.terminate()
        process.join()


def measure(url: str, turns: int) -> dict[str, float]:
    """The median milliseconds of each."""
    with foldlog.connect(url) as log:
        log.set_policy("default", POLICY)
        _, token = keys.create(log, "benchmark", ["read", "write"])

        def in_process(number: int) -> None:
            ticket = log.conversation(f"local-{number // TURNS_A_TICKET}")
            prompt = ticket.prompt(said("user", number))
            prompt.to_openai()
            ticket.append(said("assistant", number), reply_to=prompt)

        def through_http(number: int) -> None:
            ticket = f"/v1/tickets/remote-{number // TURNS_A_TICKET}"
            prompt = api(f"{ticket}/prompts", {"messages": [said("user", number)]})
            api(f"{ticket}/messages", {"messages": [said("assistant", number)], "reply_to": prompt["seq"]})

        def two_empty_requests(number: int) -> None:
            nothing("/", {})
            nothing("/", {})

        with serving(serve_foldlog, url, token) as api, serving(serve_nothing, url, token) as nothing:
            api("/v1/tickets/first/prompts", {"messages": [said("user", 0)]})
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=1000)
    turns = parser.parse_args().turns
    with scratch_store() as url:
        medians = measure(url, turns)
    for name, median in medians.items():
        print(f"{name.replace('_', ' '):20} {median:6.2f} ms")
    ratio = medians["through_http"] / (medians["in_process"] + medians["two_empty_requests"])
    print(f"{'ratio':20} {ratio:6.2f}    target {TARGET}: {'met' if ratio <= TARGET else 'MISSED'}")


if __name__ == "__main__":
    main()
