"""Choose among scored passages what fills the room best, and put it in order."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime
from operator import attrgetter

import numpy as np

from foldlog.projections.passages import (
    RECALL_ENDING,
    RECALL_HEADING,
    Passage,
    dateline,
    label_tokens,
    recall_tokens,
)
from foldlog.projections.recall import index as ix
from foldlog.projections.recall.index import Floats, Table
from foldlog.projections.recall.settings import RecallSettings
from foldlog.projections.tokens import Counter, count_text

_THRIFT = 0.7  # 1 would rank by likelihood for each token, and 0 by likelihood alone.
_LEAST_TOKENS = 4
_PATIENCE = 30  # Passages that don't fit before the room counts as full.
_DISTINCT_WORDS = 3  # A shorter text, such as "yes", means something else each time.

_SCORE = attrgetter("score")


def choose(rows: Table, scores: Floats, room: int, settings: RecallSettings) -> list[int]:
    """The numbers of the rows to quote, the most valuable first. A text that recurs is quoted once."""
    room -= label_tokens(RECALL_HEADING) + _ending()
    value = scores if settings.top_k is not None else scores - _THRIFT * np.log(rows[:, ix.TOKENS])
    order = np.argsort(-value)
    date_tokens = label_tokens(dateline(date.max, False))
    chosen: list[int] = []
    days, digests, misses = set(), set(), 0
    columns = [ix.TOKENS, ix.DAY, ix.DIGEST, ix.WORDS]
    step = room // 16 + _PATIENCE
    for start in range(0, len(order), step):
        batch = order[start : start + step]
        for row, (tokens, day, digest, words) in zip(
            batch.tolist(), rows[batch][:, columns].tolist(), strict=True
        ):
            if len(chosen) == settings.top_k or room < _LEAST_TOKENS or misses > _PATIENCE:
                return chosen
            if digest in digests and words >= _DISTINCT_WORDS:
                continue
            if (cost := tokens + date_tokens * (day not in days)) > room:
                misses += 1
                continue
            room -= cost
            days.add(day)
            digests.add(digest)
            chosen.append(row)
    return chosen


def fit(passages: Sequence[Passage], room: int, settings: RecallSettings, counter: Counter) -> list[Passage]:
    """Put passages in order, without as many of the last as `room` has no place for."""
    kept = list(passages)
    while kept:
        arranged = _arranged(kept, settings)
        cost = cost_of(arranged, counter)
        if cost <= room:
            return arranged
        sizes = [passage.tokens or count_text(passage.quoted) for passage in kept]
        excess = sum(sizes) * (1 - room / cost)
        while excess > 0 and kept:
            excess -= sizes.pop()
            kept.pop()
    return []


def cost_of(passages: Sequence[Passage], counter: Counter) -> int:
    """What quoting them adds to the question."""
    cost = recall_tokens(passages) + _ending()
    if type(counter).text is not Counter.text:
        usual = sum(passage.tokens or count_text(passage.quoted) for passage in passages)
        cost += counter.text("".join(passage.quoted for passage in passages)) - usual
    return cost


def _ending() -> int:
    return label_tokens(f"{RECALL_ENDING}\n") + 1  # The question's first token may split differently.


def _arranged(passages: Sequence[Passage], settings: RecallSettings) -> list[Passage]:
    began: dict[int | None, datetime] = {}
    for passage in passages:
        time = passage.time or datetime.max
        began[passage.conversation] = min(began.get(passage.conversation, time), time)
    places = {conversation: place for place, conversation in enumerate(sorted(began, key=began.__getitem__))}
    joined = _joined(sorted(passages, key=lambda one: (places[one.conversation], one.seq, one.start)))
    if settings.order == "chronological":
        return joined
    joined.sort(key=_SCORE, reverse=True)
    return joined[::2] + joined[1::2][::-1]


def _joined(passages: Sequence[Passage]) -> list[Passage]:
    """Neighbouring pieces of one text are quoted as one."""
    joined: list[Passage] = []
    for passage in passages:
        if passage.start and joined:
            last = joined[-1]
            if (last.conversation, last.seq, last.end) == (passage.conversation, passage.seq, passage.start):
                text, score = last.text + passage.text, max(last.score, passage.score)
                joined[-1] = replace(last, end=passage.end, text=text, score=score, tokens=None)
                continue
        joined.append(passage)
    return joined
