"""Bring a ticket's recall index up to date. Each segment is committed by compare-and-set."""

from collections.abc import Iterator

from sqlalchemy import Connection, select

from foldlog.projections.policy import Policy
from foldlog.projections.recall import index as ix
from foldlog.projections.recall.index import Segment
from foldlog.projections.recall.reading import Source, Ticket, other_tickets, scan
from foldlog.projections.recall.settings import RecallSettings, embedder_key
from foldlog.projections.recall.tables import segments
from foldlog.store import heads, jobs
from foldlog.store.database import Database
from foldlog.store.events import Audience
from foldlog.workers.queue import Job

FULL_SEGMENT = 512  # Passages. A shorter one is written again with the next events.


def index_ticket(db: Database, job: Job, policy: Policy) -> None:
    """Index what the policy would search. Embedding is a job of its own, which can fail and back off alone."""
    settings = policy.make_strategy()
    if not isinstance(settings, RecallSettings):
        return
    for conversation in in_scope(db, job.conversation, settings):
        while not _index(db, current(db, conversation), policy.audience):
            pass
    paid = settings.embedder != "local"
    if settings.embedder and (job.paid or not paid):
        target = f"{embedder_key(settings.embedder)}/{job.target}"
        with db.connect() as conn:
            jobs.request(conn, job.conversation, "embed", target, priority=job.priority, paid=paid)


def in_scope(db: Database, conversation: int, settings: RecallSettings) -> list[int]:
    if settings.scope == "ticket":
        return [conversation]
    with db.connect() as conn:
        return [conversation, *(other.id for other in other_tickets(conn, heads.by_id(conn, conversation)))]


def current(db: Database, conversation: int) -> Ticket:
    with db.connect() as conn:
        head = heads.by_id(conn, conversation)
    return Ticket(head.id, head.seq, head.reset)


def pages(db: Database, ticket: Ticket, audience: Audience, after: int) -> Iterator[list[Source]]:
    """No connection is held between pages."""
    while True:
        with db.connect() as conn:
            page = next(scan(conn, ticket.id, audience, after, ticket.seq), None)
        if page is None:
            return
        yield page
        after = page[-1].seq


def overtaken(conn: Connection, ticket: Ticket) -> bool:
    """Whether anything was taken back since `ticket` was read. If not, nothing can be until the commit."""
    return heads.lock(conn, ticket.id).reset != ticket.reset


def _index(db: Database, ticket: Ticket, audience: Audience) -> bool:
    """Whether it got to the end, rather than being overtaken by an erasure or another worker."""
    ours = segments.c.conversation == ticket.id, segments.c.audience == audience
    with db.connect() as conn:
        after, through = _last_segment(conn, ticket, audience)
        if through >= ticket.seq:
            return True
        stored = select(segments.c.passages, segments.c.postings).where(*ours)
        found = conn.execute(stored.filter_by(after=after, through=through)).first()
    if through and found is None:
        return False
    last = Segment.load(*found) if found else ix.segment(())
    for page in pages(db, ticket, audience, through):
        expected = after, through
        if len(last.passages) >= FULL_SEGMENT:
            after, last = through, ix.segment(())
        last, through = ix.concatenate([last, ix.segment(page)]), page[-1].seq
        passages, postings = last.dump()
        row = {"after": after, "through": through, "passages": passages, "postings": postings}
        with db.transaction() as conn:
            if overtaken(conn, ticket) or _last_segment(conn, ticket, audience) != expected:
                return False
            conn.execute(segments.delete().where(*ours, segments.c.after >= after))
            conn.execute(segments.insert().values(conversation=ticket.id, audience=audience, **row))
    return True


def _last_segment(conn: Connection, ticket: Ticket, audience: Audience) -> tuple[int, int]:
    """The range of the last segment that follows on from the start. A rebuild may have left a gap."""
    ranges = select(segments.c.after, segments.c.through).filter_by(conversation=ticket.id, audience=audience)
    last = 0, 0
    for after, through in conn.execute(ranges.order_by(segments.c.after)):
        if after == last[1]:
            last = after, through
    return last
