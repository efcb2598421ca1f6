"""Token counts against OpenAI's own, recorded requests through the formats, and very long text.

    python -m benchmarks.counts DATA_FOLDER

The folder holds requests recorded by pydantic-ai's contributors, one JSON object a line:
`openai_token_counts.jsonl` (with `prompt_tokens`), `anthropic_requests.jsonl` and `responses_requests.jsonl`.
"""

import argparse
import json
import random
import time
from collections.abc import Iterator
from pathlib import Path

from foldlog.projections.tokens import count_text, counter_for
from foldlog.store.formats import FORMATS, accept, convert, parse
from foldlog.store.messages import Format, Json


def requests(path: Path) -> Iterator[Json]:
    with path.open(encoding="utf-8") as lines:
        yield from map(json.loads, lines)


def accuracy(path: Path) -> bool:
    pairs = []
    for request in requests(path):
        counter = counter_for(request["model"])
        messages = sum(counter.message(parse(message)) for message in request["messages"])
        pairs.append(
            (counter.base + counter.tools(request.get("tools")) + messages, request["prompt_tokens"])
        )
    close = sum(abs(ours - theirs) <= max(5, 0.03 * theirs) for ours, theirs in pairs)
    errors = [ours - theirs for ours, theirs in pairs]
    print(
        f"Counts: {close} of {len(pairs)} within 3% or 5 tokens, {errors.count(0)} exact, "
        f"{sum(error < 0 for error in errors)} low; errors from {min(errors):+} to {max(errors):+}"
    )
    return close >= 0.9 * len(pairs) and min(errors) >= 0


def round_trip(path: Path, key: str, format: Format) -> bool:
    total = unchanged = translated = 0
    for request in requests(path):
        stored = [json.loads(json.dumps(item)) for given in request[key] for item in accept(given).items]
        total += 1
        unchanged += list(convert(stored, format)) == request[key]
        translated += all(words(stored) <= words(list(convert(stored, other))) for other in FORMATS)
    print(
        f"{format}: {unchanged} of {total} come back unchanged, {translated} keep their words in all formats"
    )
    return unchanged == translated == total


def words(items: list[Json]) -> set[str]:
    """Spacing and punctuation between parts differ by format, so only the letters of words compare."""
    text = " ".join(parse(item).text for item in items)
    return set("".join(char if char.isalnum() else " " for char in text).split())


def long_text() -> None:
    chinese = "".join(chr(code) for code in random.Random(0).choices(range(0x4E00, 0x9FA6), k=333_333))
    megabytes = {"spaces": " " * 10**6, "one letter": "a" * 10**6, "Chinese": chinese}
    for name, text in megabytes.items():
        one, ten = seconds(text), seconds(text * 10)
        print(f"{name}: 1 MB in {one:.2f} s of CPU, 10 MB in {ten:.2f} s ({ten / one:.1f} times)")


def seconds(text: str) -> float:
    start = time.process_time()
    count_text(text)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    print(f"Loading o200k_base: {seconds(''):.2f} s of CPU")
    met = [
        accuracy(data / "openai_token_counts.jsonl"),
        round_trip(data / "anthropic_requests.jsonl", "messages", "anthropic"),
        round_trip(data / "responses_requests.jsonl", "input", "responses"),
    ]
    long_text()
    raise SystemExit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
