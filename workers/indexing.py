"""Bring a ticket's recall index and embeddings up to date. Each step commits by compare-and-set."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal

from sqlalchemy import Connection, select
from sqlalchemy.dialects.postgresql import insert

from foldlog.projections.policy import Policy
from foldlog.projections.recall import index as ix
from foldlog.projections.recall.embedders import embed
from foldlog.projections.recall.index import Floats, Segment
from foldlog.projections.recall.reading import Source, Ticket, other_tickets, scan
from foldlog.projections.recall.settings import RecallSettings, RemoteModel, embedder_key
from foldlog.projections.recall.splitting import spans
from foldlog.projections.recall.tables import segments, vectors
from foldlog.projections.recall.vectors import STORED
from foldlog.store import heads
from foldlog.store.database import Database
from foldlog.store.errors import Unavailable
from foldlog.store.events import Audience
from foldlog.store.heads import Head
from foldlog.workers.calls import calling
from foldlog.workers.queue import Retry

FULL_SEGMENT = 512  # Passages. A shorter one is written again with the next events.
BATCH = 64
_TIMEOUT = 60


def index_ticket(db: Database, head: Head, policy: Policy, paid: bool) -> None:
    """Index what the policy would search. An embedder at an endpoint is called only if the job is `paid`."""
    settings = policy.make_strategy()
    if not isinstance(settings, RecallSettings):
        return
    tickets = [Ticket(head.id, head.seq, head.reset)]
    if settings.scope == "customer":
        with db.connect() as conn:
            tickets += other_tickets(conn, head)
    for ticket in tickets:
        while not _index(db, ticket, policy.audience):
            ticket = _current(db, ticket)
    if settings.embedder and (paid or settings.embedder == "local"):
        for ticket in tickets:
            while not _embed(db, _current(db, ticket), policy.audience, settings.embedder):
                pass


def _index(db: Database, ticket: Ticket, audience: Audience) -> bool:
    """Whether it got to the end, rather than being overtaken by an erasure or another worker."""
    ours = segments.c.conversation == ticket.id, segments.c.audience == audience
    with db.connect() as conn:
        after, through = _last_segment(conn, ticket, audience)
        if through >= ticket.seq:
            return True
        stored = select(segments.c.passages, segments.c.postings).where(*ours, segments.c.after == after)
        last = [Segment.load(*row) for row in conn.execute(stored)]
    for page in _pages(db, ticket, audience, through):
        expected = after, through
        if last and len(last[0].passages) >= FULL_SEGMENT:
            after, last = through, []
        last, through = [ix.concatenate([*last, ix.segment(page)])], page[-1].seq
        passages, postings = last[0].dump()
        row = {"after": after, "through": through, "passages": passages, "postings": postings}
        with db.transaction() as conn:
            if _overtaken(conn, ticket) or _last_segment(conn, ticket, audience) != expected:
                return False
            conn.execute(segments.delete().where(*ours, segments.c.after >= after))
            conn.execute(segments.insert().values(conversation=ticket.id, audience=audience, **row))
    return True


def _last_segment(conn: Connection, ticket: Ticket, audience: Audience) -> tuple[int, int]:
    """The range of the last segment that follows on from the start. A rebuild may have left a gap."""
    ranges = select(segments.c.after, segments.c.through).order_by(segments.c.after)
    last = 0, 0
    for after, through in conn.execute(
        ranges.where(segments.c.conversation == ticket.id, segments.c.audience == audience)
    ):
        if after == last[1]:
            last = after, through
    return last


def _embed(
    db: Database, ticket: Ticket, audience: Audience, embedder: Literal["local"] | RemoteModel
) -> bool:
    key = {"conversation": ticket.id, "audience": audience, "embedder": embedder_key(embedder)}
    newest = select(vectors.c.seq, vectors.c.start).filter_by(**key)
    with db.connect() as conn:
        reached = tuple(
            conn.execute(newest.order_by(vectors.c.seq.desc(), vectors.c.start.desc()).limit(1)).first()
            or (1, -1)
        )
    waiting = (
        (source.seq, start, source.text[start:end])
        for page in _pages(db, ticket, audience, reached[0] - 1)
        for source in page
        for start, end in spans(source.text)
        if (source.seq, start) > reached
    )
    while batch := list(islice(waiting, BATCH)):
        embedded = _vectors(db, embedder, [text for _, _, text in batch]).astype(STORED)
        rows = [
            key | {"seq": seq, "start": start, "vector": vector.tobytes()}
            for (seq, start, _), vector in zip(batch, embedded, strict=True)
        ]
        with db.transaction() as conn:
            if _overtaken(conn, ticket):
                return False
            conn.execute(insert(vectors).on_conflict_do_nothing(), rows)
    return True


def _vectors(db: Database, embedder: Literal["local"] | RemoteModel, texts: Sequence[str]) -> Floats:
    try:
        with calling("embedder"):
            return db.offload(lambda: embed(embedder, texts, _TIMEOUT))
    except Unavailable as error:
        raise Retry(reason=str(error)) from None


def _pages(db: Database, ticket: Ticket, audience: Audience, after: int) -> Iterator[list[Source]]:
    """No connection is held between pages."""
    while True:
        with db.connect() as conn:
            page = next(scan(conn, ticket.id, audience, after, ticket.seq), None)
        if page is None:
            return
        yield page
        after = page[-1].seq


def _current(db: Database, ticket: Ticket) -> Ticket:
    with db.connect() as conn:
        head = heads.by_id(conn, ticket.id)
    return Ticket(head.id, head.seq, head.reset)


def _overtaken(conn: Connection, ticket: Ticket) -> bool:
    """Whether anything was taken back since `ticket` was read. If not, nothing can be until the commit."""
    return heads.lock(conn, ticket.id).reset != ticket.reset
