"""What one ticket's questions search: its own index, after those of the customer's other tickets.

Stored segments are used as far as they reach and the log is scanned from there, so the result is the same
whether or not a worker has run.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from sqlalchemy import Connection, select

from foldlog.projections.passages import Passage
from foldlog.projections.recall import index as ix
from foldlog.projections.recall.index import Floats, Index, Ints, Segment, Table
from foldlog.projections.recall.reading import Source, Ticket, scan
from foldlog.projections.recall.tables import segments
from foldlog.projections.recall.vectors import Vectors
from foldlog.store import read
from foldlog.store.events import Audience
from foldlog.store.heads import Head
from foldlog.store.tables import events

Stamp = tuple[int, tuple[Ticket, ...]]
Reference = tuple[int | None, int, int, int]
"""A passage's ticket (None for the corpus's own), seq, start and end."""
Pick = tuple[Reference, float, int]
"""With its score, and its tokens or 0."""

_QUOTES_HELD = 4096
_QUOTE_BYTES, _OVERHEAD_BYTES = 1000, 2000


@dataclass(frozen=True, slots=True)
class Corpus:
    stamp: Stamp
    """The ticket's last reset, and the other tickets. If either changes, load it again."""
    index: Index
    starts: tuple[int, ...]
    """Where each other ticket's passages begin in the index, and last where the ticket's own do."""
    through: int
    quotes: dict[Reference, Passage] = field(default_factory=dict)
    """Passages that were read lately. This and `vectors` are shared with the corpora that extend this one."""
    vectors: dict[str, Vectors] = field(default_factory=dict)

    @property
    def others(self) -> tuple[Ticket, ...]:
        return self.stamp[1]

    @property
    def bytes(self) -> int:
        embedded = sum(vectors.bytes for vectors in list(self.vectors.values()))
        return self.index.bytes + embedded + len(self.quotes) * _QUOTE_BYTES + _OVERHEAD_BYTES

    def extended(self, sources: Sequence[Source], through: int) -> "Corpus":
        return replace(self, index=self.index.extended(ix.segment(sources)), through=through)

    def picks(self, passages: Table, positions: Ints, scores: Floats) -> Iterator[Pick]:
        rows, tickets = passages[positions], [*(ticket.id for ticket in self.others), None]
        owners = [tickets[owner - 1] for owner in np.searchsorted(self.starts, positions, "right").tolist()]
        references = zip(owners, *rows.T[[ix.SEQ, ix.START, ix.END]].tolist(), strict=True)
        tokens = rows[:, ix.TOKENS] * (rows[:, ix.TRAITS] & ix.COUNTED > 0)
        return zip(references, scores.astype(float).round(2).tolist(), tokens.tolist(), strict=True)

    def remember(self, passages: Mapping[Reference, Passage]) -> None:
        if len(self.quotes) + len(passages) > _QUOTES_HELD:
            self.quotes.clear()
        for reference, passage in passages.items():
            if passage.salt and passage.counted():
                self.quotes[reference] = passage.scored(0)  # The prompt's own copy is the caller's.


def load(conn: Connection, head: Head, audience: Audience, stamp: Stamp) -> Corpus:
    tickets = (*stamp[1], Ticket(head.id, head.seq, head.reset))
    stored: dict[tuple[int, int], tuple[int, Segment]] = {
        (row.conversation, row.after): (row.through, Segment.load(row.passages, row.postings))
        for row in conn.execute(
            select(segments).where(
                segments.c.conversation.in_([ticket.id for ticket in tickets]),
                segments.c.audience == audience,
            )
        )
    }
    parts: list[Segment] = []
    starts = []
    for ticket in tickets:
        starts.append(sum(len(part.passages) for part in parts))
        found = list(_segments(conn, ticket, audience, stored))
        parts += found if ticket.id == head.id else [_without_instructions(ix.concatenate(found))]
    return Corpus(stamp, ix.EMPTY.extended(ix.concatenate(parts)), tuple(starts), head.seq)


def caught_up(conn: Connection, head: Head, audience: Audience, corpus: Corpus) -> Corpus:
    for page in scan(conn, head.id, audience, corpus.through, head.seq):
        corpus = corpus.extended(page, page[-1].seq)
    return replace(corpus, through=max(corpus.through, head.seq))


def _without_instructions(segment: Segment) -> Segment:
    """The system text that opens another ticket was for that ticket's model."""
    spoken = segment.passages[:, ix.SPEAKER] != ix.SPEAKERS.index("system")
    begun = np.logical_or.accumulate(
        spoken & (segment.passages[:, ix.SPEAKER] != ix.SPEAKERS.index("document"))
    )
    return segment.keep(spoken | begun)


def _segments(
    conn: Connection, ticket: Ticket, audience: Audience, stored: dict[tuple[int, int], tuple[int, Segment]]
) -> Iterator[Segment]:
    reached = 0
    taken_back = select(events.c.ref, events.c.through).where(
        events.c.conversation == ticket.id, read.is_kind(events, "retraction")
    )
    retracted = conn.execute(taken_back).all() if ticket.reset else []
    while (ticket.id, reached) in stored:
        reached, segment = stored[ticket.id, reached]
        # A worker may be ahead of this head, and it doesn't go back for what is retracted later.
        seqs = segment.passages[:, ix.SEQ]
        wanted = seqs <= ticket.seq
        for first, last in retracted:
            wanted &= (seqs < first) | (seqs > last)
        yield segment if np.all(wanted) else segment.keep(wanted)
    yield from map(ix.segment, scan(conn, ticket.id, audience, reached, ticket.seq))
