"""One fold: read a range of the log, summarise it outside any transaction, and commit by compare-and-set."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from zlib import crc32

from sqlalchemy import Connection, select

from foldlog.projections.recipe import Recipe, SummarizerSettings
from foldlog.projections.tokens import count_text
from foldlog.store import heads, jobs, payload, read
from foldlog.store.append import append
from foldlog.store.database import Database
from foldlog.store.events import Draft, check_audience
from foldlog.store.formats import parse
from foldlog.store.heads import Head
from foldlog.store.messages import Message, say
from foldlog.store.tables import events
from foldlog.workers import refusals
from foldlog.workers.queue import Job
from foldlog.workers.summarizers import Summary

TICKET = 0


@dataclass(frozen=True)
class Fold:
    """What to summarise, as of `head`. `subject` is a document's seq, or TICKET for its messages."""

    head: Head
    recipe: Recipe
    first: int
    through: int
    subject: int = TICKET
    parent: int = 0

    @property
    def kind(self) -> str:
        return "summary" if self.subject == TICKET else "condensation"

    @property
    def start(self) -> tuple[int, int, int]:
        """What it builds on. Work done from another start is of no use to it."""
        return self.subject, self.parent, self.head.reset

    def messages(self, conn: Connection) -> Iterator[tuple[int, Message]]:
        """Only what the recipe's audience may see, and nothing that was taken back."""
        where = (
            events.c.kind == ("message" if self.subject == TICKET else "document"),
            events.c.seq <= self.through,
            read.visible(check_audience(self.recipe.audience)),
        )
        for row in read.rows(conn, self.head.id, *where, after=self.first - 1):
            data = payload.decode(row.payload or "")
            yield row.seq, parse(data) if self.subject == TICKET else say("user", data["text"])

    def previous(self, conn: Connection) -> Summary | None:
        if not self.parent or not (stored := read.row_at(conn, self.head.id, self.parent).payload):
            return None
        data = payload.decode(stored)
        return Summary(data["text"], memory=data.get("memory", {}))

    def is_overtaken(self, conn: Connection, head: Head) -> bool:
        """Whether something was taken back, or another worker did the same work, since `self.head`."""
        rival = select(events.c.seq).where(
            events.c.conversation == head.id,
            read.is_kind(events, self.kind),
            events.c.seq > self.head.seq,
            events.c.label == self.recipe.key,
            *([] if self.subject == TICKET else [events.c.ref == self.subject]),
        )
        return head.reset != self.head.reset or conn.scalar(rival.limit(1)) is not None


def fold_target(channel: str, summarizer: SummarizerSettings) -> str:
    """Corrected settings get a new job, which need not wait out the old one's failures."""
    return f"{crc32(summarizer.model_dump_json().encode()):08x}/{channel}"


def channel_of(target: str) -> str:
    return target.partition("/")[2]


def ask_for_fold(conn: Connection, cause: Job, channel: str, summarizer: SummarizerSettings) -> None:
    target = fold_target(channel, summarizer)
    jobs.request(conn, cause.conversation, "fold", target, priority=cause.priority, paid=summarizer.paid)


def commit(db: Database, fold: Fold, summary: Summary) -> None:
    """Store the summary as an event, unless the fold was overtaken."""
    settings = fold.recipe.summarizer
    data: dict[str, object] = {
        "text": summary.text,
        "parent": fold.parent or None,
        "summarizer": settings.name,
        "model": settings.model,
        "restored": summary.restored,
        "dropped": summary.dropped,
        "ranking": summary.ranking,
    }
    draft = Draft(fold.kind, "", check_audience(fold.recipe.audience), fold.recipe.key, fold.first)
    draft.tokens = count_text(summary.text)
    with db.transaction() as conn:
        if fold.subject == TICKET:
            draft.through, data["memory"] = fold.through, summary.memory
        else:
            document = read.row_at(conn, fold.head.id, fold.subject)
            data["name"] = payload.decode(document.payload or "{}").get("name")
        head = heads.lock(conn, fold.head.id)
        if not fold.is_overtaken(conn, head):
            usage = summary.usage
            if usage.calls:
                usage += refusals.collect(conn, head.id)
            draft.payload = payload.dump(data | asdict(usage))
            append(conn, head, [draft])
