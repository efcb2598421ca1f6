"""An inverted index of passages, as two arrays. It holds hashes and positions, and no text.

A posting is one integer, so sorting postings groups them by term and orders each term's passages:

    family (30 bits) | word (7) | passage (23) | count (3)

A family is the words that begin alike, such as `refund` and `refundable`, or `Rechnung` and `Rechnungen`.
They lie side by side, so one range of the array gives a word's exact and near matches.
"""

import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foldlog.projections.passages import quotation
from foldlog.projections.recall import english
from foldlog.projections.recall.reading import Source
from foldlog.projections.recall.splitting import size, spans
from foldlog.projections.recall.terms import terms
from foldlog.projections.tokens import count_text

Ints = NDArray[np.int64]
Table = NDArray[np.int32]
Floats = NDArray[np.float32]
Mask = NDArray[np.bool_]

COUNT_BITS, PASSAGE_BITS, WORD_BITS = 3, 23, 7
TERM_SHIFT = COUNT_BITS + PASSAGE_BITS
MAX_COUNT = (1 << COUNT_BITS) - 1
FAMILY_LETTERS = 4

# The columns of the table of passages.
SEQ, START, END, TOKENS, WORDS, SPEAKER, DAY, TRAITS, DIGEST, NOVEL, UNHEARD = range(11)
COLUMNS = 11
SPEAKERS = ("user", "assistant", "tool", "system", "document")
# The bits of TRAITS. TOKENS is the cost of quoting a passage: exact if it is COUNTED, else an estimate.
ASKS, TIMED, NUMBERED, OF_SELF, OF_OTHER, CORRECTS, COUNTED = (1 << bit for bit in range(7))

_NOVEL_AFTER = 20  # A word is novel if this many passages have gone by without it; unheard if all have.
_RECENT_POSTINGS = 4096
_LABEL_TOKENS = 4
_BATCH = 256
_DIGIT = re.compile(r"\d")


class Segment(NamedTuple):
    """The index of some neighbouring events, with passages numbered from 0."""

    passages: Table
    postings: Ints

    def dump(self) -> tuple[bytes, bytes]:
        return self.passages.astype("<i4").tobytes(), self.postings.astype("<i8").tobytes()

    @classmethod
    def load(cls, passages: bytes, postings: bytes) -> "Segment":
        return cls(np.frombuffer(passages, "<i4").reshape(-1, COLUMNS), np.frombuffer(postings, "<i8"))

    def keep(self, wanted: Mask) -> "Segment":
        passage = passage_of(self.postings)
        dropped_before = np.cumsum(~wanted)[passage]
        return Segment(
            self.passages[wanted], (self.postings - (dropped_before << COUNT_BITS))[wanted[passage]]
        )


def content(words: Iterable[str]) -> list[str]:
    """The terms that are worth indexing."""
    root, stop = english.ROOTS.get, english.STOP
    return [root(word, word) for word in words if word not in stop]


def keys(words: Sequence[str]) -> Ints:
    """Each term's family and word. An identifier is a family of its own: a near miss is another order."""
    families = _hashes([word[:FAMILY_LETTERS] if word.isalpha() else word for word in words])
    return families >> 2 << WORD_BITS | _hashes(words) % (1 << WORD_BITS)


def _hashes(words: Sequence[str]) -> Ints:
    return np.fromiter(map(zlib.crc32, map(str.encode, words)), np.int64, len(words))


def passage_of(postings: Ints) -> Ints:
    return (postings >> COUNT_BITS) & ((1 << PASSAGE_BITS) - 1)


def segment(sources: Iterable[Source]) -> Segment:
    described = (passage for source in sources for passage in _describe(source))
    rows: list[tuple[int, ...]] = []
    postings = []
    while batch := list(islice(described, _BATCH)):
        counts = [counted for _, counted in batch]
        places = np.arange(len(rows), len(rows) + len(batch)).repeat(list(map(len, counts)))
        times = np.fromiter(chain.from_iterable(map(Counter.values, counts)), np.int64, len(places))
        found = keys(list(chain.from_iterable(counts)))
        postings.append(found << TERM_SHIFT | places << COUNT_BITS | np.minimum(times, MAX_COUNT))
        rows += (row for row, _ in batch)
    return Segment(np.array(rows, np.int32).reshape(-1, COLUMNS), _merged(postings))


def _describe(source: Source) -> Iterator[tuple[tuple[int, ...], Counter[str]]]:
    """Each passage's row, and its terms."""
    speaker, day = SPEAKERS.index(source.role), source.day
    bytes_per_token = size(source.text) / source.tokens if source.tokens else 4
    for start, end in spans(source.text):
        text = source.text[start:end]
        words = terms(f"{source.name[:100]} {text}" if source.name else text)
        counts = Counter(content(words))
        data, traits = text.encode("utf-8", "surrogatepass"), _traits(text, words)
        if len(text) == len(source.text) and source.role != "document":
            tokens, traits = count_text(quotation(source.role, text)), traits | COUNTED
        else:
            tokens = round(len(data) / bytes_per_token) + _LABEL_TOKENS
        digest = zlib.crc32(data) >> 1
        yield (source.seq, start, end, tokens, counts.total(), speaker, day, traits, digest, 0, 0), counts


def concatenate(segments: Sequence[Segment]) -> Segment:
    if len(segments) == 1:
        return segments[0]
    offsets = np.cumsum([0, *(len(part.passages) for part in segments)]) << COUNT_BITS
    return Segment(
        np.concatenate([EMPTY.passages, *(part.passages for part in segments)]),
        _merged([part.postings + offset for part, offset in zip(segments, offsets, strict=False)]),
    )


@dataclass(frozen=True, slots=True)
class Index:
    """Immutable. New postings gather in a short run of their own, so that a turn doesn't copy the rest."""

    passages: Table
    settled: Ints
    recent: Ints

    @property
    def bytes(self) -> int:
        return self.passages.nbytes + self.settled.nbytes + self.recent.nbytes

    def extended(self, new: Segment) -> "Index":
        count = len(self.passages)
        added = new.postings + (count << COUNT_BITS)
        settled, recent = self.settled, _merged([self.recent, added])
        # The posting before each new one is the same word's last use, unless it is another word's.
        previous = np.maximum(_previous(settled, added), _previous(recent, added))
        unheard = previous >> TERM_SHIFT != added >> TERM_SHIFT
        novel = unheard | (passage_of(added) - passage_of(previous) > _NOVEL_AFTER)
        passages, owner = np.concatenate([self.passages, new.passages]), passage_of(new.postings)
        passages[count:, NOVEL] = np.bincount(owner[novel], minlength=len(new.passages))
        passages[count:, UNHEARD] = np.bincount(owner[unheard], minlength=len(new.passages))
        if len(recent) > _RECENT_POSTINGS:
            settled, recent = _merged([settled, recent]), EMPTY.recent
        return Index(passages, settled, recent)

    def lookup(self, wanted: Ints) -> tuple[Ints, Ints]:
        """The postings of the keys' families, and for each the position of its key."""
        low = wanted >> WORD_BITS << (WORD_BITS + TERM_SHIFT)
        high = low | ((1 << (WORD_BITS + TERM_SHIFT)) - 1)
        found = [
            run[start:stop]
            for run in (self.settled, self.recent)
            for start, stop in zip(
                run.searchsorted(low).tolist(), run.searchsorted(high, "right").tolist(), strict=True
            )
        ]
        owners = np.arange(len(found)) % max(len(wanted), 1)
        return np.concatenate([EMPTY.recent, *found]), owners.repeat([len(part) for part in found])


EMPTY = Index(np.zeros((0, COLUMNS), np.int32), np.zeros(0, np.int64), np.zeros(0, np.int64))


def _merged(runs: Sequence[Ints]) -> Ints:
    merged = np.concatenate([EMPTY.recent, *runs])
    merged.sort(kind="stable" if len(runs) == 2 else None)  # The stable sort merges two runs in one pass.
    return merged


def _previous(run: Ints, postings: Ints) -> Ints:
    if not len(run):
        return np.zeros_like(postings)
    at = run.searchsorted(postings)
    return run[at - 1] * (at > 0)


def _traits(text: str, words: list[str]) -> int:
    present = set(words)
    return (
        ASKS * ("?" in text or "？" in text)
        | TIMED * (not english.TIME.isdisjoint(present))
        | NUMBERED * bool(_DIGIT.search(text))
        | OF_SELF * (not english.FIRST_PERSON.isdisjoint(present))
        | OF_OTHER * (not english.SECOND_PERSON.isdisjoint(present))
        | CORRECTS * (not english.CORRECTION.isdisjoint(present))
    )
