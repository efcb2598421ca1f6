"""The geometry of a ticket's pictures, in hundredths of their width and height."""

from collections.abc import Iterator
from typing import NamedTuple

from foldlog.projections.prompt import Prompt
from foldlog.server.console.queries import Sample

# The least that a mark takes, so that one message of thousands can still be seen.
_THINNEST = 0.5
_MOST_MARKS = 500


class Span(NamedTuple):
    name: str
    x: float
    width: float
    tokens: int = 0


class Chart(NamedTuple):
    """`stored` and `sent` are the points of two lines. `latest` is the height of the prompt on the page."""

    stored: str
    sent: str
    latest: float | None
    top: int
    last: Sample
    peak: int | None


def zones(prompt: Prompt, budget: int) -> list[Span]:
    """The budget, by what fills it. A recorded prompt knows only its total."""
    counted = prompt.zones if prompt.seq is None else {"whole prompt": prompt.tokens}
    spans, used = [], 0
    for name, tokens in {**counted, "overhead": prompt.tokens - sum(counted.values())}.items():
        if tokens > 0:
            spans.append(Span(name, 100 * used / budget, 100 * tokens / budget, tokens))
            used += tokens
    return spans


def fates(prompt: Prompt, last_seq: int) -> Iterator[Span]:
    """What the prompt took from each stretch of the log. Later spans lie over earlier ones."""
    record = prompt.record
    runs = {
        "summarised": [(one.first, one.last) for one in prompt.omitted if one.reason == "summarised"]
        + [(seq, seq) for seq, *_ in record.get("extracts", ())],
        "recalled": [(one.seq, one.seq) for one in prompt.recalled if one.conversation is None],
        "sent": [(first, last) for first, last in record["spans"]]
        + [(seq, seq) for seq, _ in filter(None, (record.get("request"), *record.get("notes", ())))],
    }
    for fate, found in runs.items():
        for first, last in found[:_MOST_MARKS]:
            width = max(100 * (last - first + 1) / last_seq, _THINNEST)
            yield Span(fate, min(100 * (first - 1) / last_seq, 100 - width), width)


def chart(samples: list[Sample], last_seq: int, prompt: Prompt | None) -> Chart | None:
    if not samples or not samples[-1].stored:
        return None
    sent = [(one.seq, one.sent) for one in samples if one.sent is not None]
    peak = max((tokens for _, tokens in sent), default=None)
    top = max(samples[-1].stored, peak or 0, prompt.tokens if prompt else 0)

    def line(points: list[tuple[int, int]]) -> str:
        return " ".join(
            f"{100 * seq / last_seq:.2f},{100 - 100 * tokens / top:.2f}" for seq, tokens in points
        )

    stored = line([(0, 0), *((one.seq, one.stored) for one in samples), (last_seq, samples[-1].stored)])
    latest = 100 - 100 * prompt.tokens / top if prompt else None
    # The first point stands twice, which makes a lone prompt a dot.
    return Chart(stored, line(sent[:1] + sent), latest, top, samples[-1], peak)
