"""Choose the clauses of a conversation that are worth their tokens."""

from collections.abc import Sequence

from foldlog.store.messages import Message

LINE_TOKENS = 8


def provisional(messages: Sequence[tuple[int, Message]], tokens: int) -> list[tuple[int, int, int]]:
    """A digest that stands in for a missing summary, as (seq, start, end) into `Message.text`."""
    spans = []
    for seq, message in messages:
        head = message.text[:160]
        cost = LINE_TOKENS + len(head.encode(errors="replace")) // 3
        if message.role == "user" and head.strip() and cost <= tokens:
            spans.append((seq, 0, len(head)))
            tokens -= cost
    return spans
