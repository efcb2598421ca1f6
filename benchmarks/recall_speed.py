"""What recall adds to a turn: `auto` as a multiple of `trim`, on long tickets, with a live worker.

    python -m benchmarks.recall_speed [DATA_FOLDER]

The messages and questions are LoCoMo's if a folder that holds `locomo.jsonl` is given, else the support-desk
set's. Every turn asks another question, and the two strategies take turns, so both meet the same noise.
"""

import argparse
import random
import time
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path
from statistics import mean, median

import foldlog
from benchmarks.recall_sets import locomo, support_desk
from foldlog.demo import scratch_store

BUDGET, TURNS = 4000, 300
TARGETS = {2000: 3, 20_000: 6}
STRATEGIES = ("trim", "auto")


def turn(ticket: foldlog.Ticket, question: str, answer: str) -> float:
    start = time.perf_counter()
    prompt = ticket.prompt({"role": "user", "content": question})
    ticket.append({"role": "assistant", "content": answer}, reply_to=prompt)
    return (time.perf_counter() - start) * 1000


def measure(log: foldlog.Log, size: int, texts: Sequence[str], questions: Sequence[str]) -> None:
    tickets = {name: log.conversation(f"{name}-{size}", channel=name) for name in STRATEGIES}
    history = [
        {"role": ("user", "assistant")[number % 2], "content": f"{text} ({number})"}
        for number, text in enumerate(islice(cycle(texts), size))
    ]
    for ticket in tickets.values():
        ticket.append(*history)
    log.catch_up()
    times: dict[str, list[float]] = {name: [] for name in STRATEGIES}
    chance = random.Random(size)
    for _ in range(TURNS):
        question, answer = chance.choice(questions), chance.choice(texts)
        for name, ticket in tickets.items():
            times[name].append(turn(ticket, question, answer))
    trim, auto = (times[name][1:] for name in STRATEGIES)
    print(
        f"| {size:,} | {median(trim):.2f} | {median(auto):.2f} | {median(auto) / median(trim):.1f}× "
        f"| {mean(auto) / mean(trim):.1f}× | {TARGETS[size]}× | {times['auto'][0]:.0f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", nargs="?", type=Path, help="a folder that holds locomo.jsonl")
    data = parser.parse_args().data
    conversations = list(locomo(data / "locomo.jsonl") if data else support_desk())
    texts = [message["content"] for one in conversations for message in one.messages]
    questions = [probe.asked[-1]["content"] for one in conversations for probe in one.probes]
    with scratch_store() as url, foldlog.connect(url) as log:
        for name in STRATEGIES:
            log.set_policy(name, {"strategy": name, "budget": BUDGET})
        print("| Messages | trim, ms | auto, ms | Medians | Means | Target | First auto turn, ms |")
        print("|---|---|---|---|---|---|---|")
        for size in TARGETS:
            measure(log, size, texts, questions)


if __name__ == "__main__":
    main()
