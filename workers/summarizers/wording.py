"""How worn a ticket's words are. Boilerplate is told from news by repetition, in any language."""

import base64
import math
import struct
from collections import Counter
from collections.abc import Sequence
from zlib import crc32

from foldlog.projections.extracts.clauses import Clause
from foldlog.projections.recall.terms import terms

_REMEMBERED = 400
_EVERY = 0  # The mark under which clauses themselves are counted.
_BENEFIT_OF_DOUBT = 200
_COUNT_BITS = 12
_MOST = 2**_COUNT_BITS - 1


def _mark(text: str) -> int:
    return crc32(text.encode()) >> _COUNT_BITS


class Wording:
    """Counts of words and of whole sentence shapes, each known by a 20-bit hash."""

    def __init__(self, packed: str = "") -> None:
        entries = (entry for (entry,) in struct.iter_unpack(">I", base64.b64decode(packed)))
        self._counts = Counter({entry >> _COUNT_BITS: entry & _MOST for entry in entries})
        self._marks: dict[str, list[int]] = {}

    def count(self, clauses: Sequence[Clause]) -> None:
        self._counts[_EVERY] += len(clauses)
        self._counts.update(_mark(form) for clause in clauses for form in clause.forms)
        for shape, times in Counter(clause.shape for clause in clauses).items():
            for mark in self._marks_of(shape):
                self._counts[mark] += times

    def novelty(self, clause: Clause) -> float:
        """1 for a clause unlike any other, falling towards 0 as its shape, words and values grow common."""
        shape, *words = map(self._rarity, self._marks_of(clause.shape))
        form = max((self._rarity(_mark(form)) for form in clause.forms), default=None)
        rarest = sorted([*words, form] if form and clause.facts else words)[-2:] or [shape]
        return (
            shape
            * (0.08 + 0.92 * (sum(rarest) / len(rarest)) ** 2)
            * (1 if form is None else 0.5 + 0.5 * form)
        )

    def _rarity(self, mark: int) -> float:
        """Inverse document frequency, from 0 to 1. In a short ticket, a few repeats prove little."""
        return max(0.05, 1 - math.log(max(1, self._counts[mark]), self._counts[_EVERY] + _BENEFIT_OF_DOUBT))

    def forget(self, keep: int = 20 * _REMEMBERED) -> None:
        """Keep only the most frequent. Lowering them all, as Misra and Gries do, lets new ones in later."""
        self._marks.clear()
        if len(self._counts) > keep:
            *common, (_, floor) = self._counts.most_common(keep + 1)
            self._counts = Counter({mark: count - floor for mark, count in common if count > floor})

    def pack(self) -> str:
        self.forget(_REMEMBERED)
        entries = sorted(mark << _COUNT_BITS | min(count, _MOST) for mark, count in self._counts.items())
        return base64.b64encode(struct.pack(f">{len(entries)}I", *entries)).decode()

    def _marks_of(self, shape: str) -> list[int]:
        if shape not in self._marks:
            self._marks[shape] = [_mark(f" {shape}"), *map(_mark, set(terms(shape)))]
        return self._marks[shape]
