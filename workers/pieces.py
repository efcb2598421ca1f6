"""A map-reduce's pieces: stored as they are planned, condensed by parallel jobs, and read back in order."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import count, islice

from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Connection,
    ForeignKey,
    Index,
    Integer,
    Table,
    Text,
    UniqueConstraint,
    delete,
    func,
    select,
    text,
    tuple_,
    update,
)
from sqlalchemy.dialects.postgresql import insert

from foldlog.projections.recipe import Recipe, SummarizerSettings
from foldlog.projections.rules import Rules
from foldlog.projections.versions import rules_for
from foldlog.store import heads, jobs, payload, tables
from foldlog.store.database import Database
from foldlog.store.ids import new_id
from foldlog.store.tables import metadata
from foldlog.workers import refusals
from foldlog.workers.fold import Fold, ask_for_fold, channel_of, fold_target
from foldlog.workers.queue import Job
from foldlog.workers.summarizers import Usage
from foldlog.workers.summarizers.folding import Steps

folds = Table(
    "folds",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("conversation", BigInteger, nullable=False),
    Column("subject", Integer, nullable=False),
    Column("parent", Integer, nullable=False),
    Column("through", Integer, nullable=False),
    Column("reset", Integer, nullable=False),
    Column("level", Integer, nullable=False),
    Column("channel", Text, nullable=False),
    Column("recipe", Text, nullable=False),
    UniqueConstraint("conversation", "recipe", "subject"),
)

pieces = Table(
    "pieces",
    metadata,
    Column("fold", BigInteger, ForeignKey(folds.c.id, ondelete="CASCADE"), primary_key=True),
    Column("level", Integer, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("text", Text),
    Column("reply", Text),
    Column("usage", Text),
    Index("pieces_awaited", "fold", postgresql_where=text("reply IS NULL")),
)

_PAGE = 100
# More pieces than this wait behind other tickets' live folds.
_FEW = 8
_ASK = text(
    jobs.upsert("""
        SELECT :conversation, 'piece', name, :tenant, :priority, :paid, clock_timestamp()
        FROM (
            SELECT concat_ws('/', fold, level, number) AS name FROM foldlog.pieces
            WHERE fold = :fold AND reply IS NULL ORDER BY number
        ) awaited
        WHERE NOT EXISTS (
            SELECT FROM foldlog.jobs
            WHERE conversation = :conversation AND kind = 'piece' AND target = name AND due_at IS NOT NULL
        )
    """)
)


def reduce(db: Database, job: Job, fold: Fold, steps: Steps) -> tuple[Fold, str, Usage] | None:
    """Take a fold as far as it can go without waiting. None means that a piece's job will ask again.

    Else: the fold as it was first planned, the text for its last call, and what its pieces cost.
    """
    with db.connect() as conn:
        outdated = tuple_(folds.c.subject, folds.c.parent, folds.c.reset) != fold.start
        discard(conn, fold.head.id, _of(fold), outdated)
    with db.transaction() as conn:
        if plan := conn.execute(select(folds).where(_of(fold), ~outdated).with_for_update()).first():
            if not _awaited(conn, plan.id):
                work = steps.merge(_replies(conn, plan.id, plan.level))
                if isinstance(work, str):
                    return replace(fold, through=plan.through), work, _spent(conn, plan.id)
                conn.execute(update(folds).where(folds.c.id == plan.id).values(level=plan.level + 1))
                _store(conn, plan.id, plan.level + 1, work)
            _ask(conn, job, plan.id, steps)
        elif isinstance(work := steps.split(fold.messages(conn)), str):
            return fold, work, Usage()
        elif begun := _begin(conn, channel_of(job.target), fold):
            _store(conn, begun, 0, work)
            _ask(conn, job, begun, steps)
            # An erasure can't see, and so can't delete, what is not committed yet.
            if heads.lock(conn, fold.head.id).reset != fold.head.reset:
                conn.rollback()
    return None


def piece(db: Database, job: Job) -> None:
    """Condense one piece. Whichever is last asks for the fold to go on."""
    fold, level, number = map(int, job.target.split("/"))
    this = tuple_(pieces.c.fold, pieces.c.level, pieces.c.number) == (fold, level, number)
    with db.connect() as conn:
        if not (row := conn.execute(select(folds, pieces.c.text).join(pieces).where(this)).first()):
            return
        head = heads.by_id(conn, job.conversation)
        recipe = _recipes(rules_for(conn, job.tenant, row.channel)).get(row.recipe)
        if recipe is None or row.reset != head.reset:
            discard(conn, head.id, folds.c.id == fold)
            jobs.request(
                conn, head.id, "refresh", row.channel, priority=job.priority, paid=recipe is not None
            )
            return
    if row.text is not None:
        with refusals.noting(db, job.conversation):
            reply = db.offload(lambda: Steps(recipe).condense(row.text))
        done = {"text": None, "reply": reply.text, "usage": payload.dump(asdict(reply.usage))}
        with db.connect() as conn:
            # An update, so that a piece which an erasure deleted meanwhile stays deleted.
            conn.execute(update(pieces).where(this, pieces.c.reply.is_(None)).values(done))
    with db.connect() as conn:
        if not _awaited(conn, fold):
            ask_for_fold(conn, job, row.channel, recipe.summarizer)


def finish(conn: Connection, fold: Fold) -> None:
    discard(conn, fold.head.id, _of(fold))


def tidy(
    conn: Connection, conversation: int, channel: str, summarizer: SummarizerSettings, due: list[Fold]
) -> None:
    """Drop the plans and jobs that the channel no longer needs, such as those of an earlier policy."""
    needed = [(_stamp(fold.recipe), *fold.start) for fold in due]
    plans = tuple_(folds.c.recipe, folds.c.subject, folds.c.parent, folds.c.reset)
    discard(conn, conversation, folds.c.channel == channel, plans.not_in(needed))
    queued = tables.jobs.c
    ours = (
        queued.conversation == conversation,
        queued.kind == "fold",
        func.substr(queued.target, 10) == channel,
    )
    wanted = [fold_target(channel, summarizer)] if due else []
    conn.execute(delete(tables.jobs).where(*ours, queued.target.not_in(wanted)))


def discard(conn: Connection, conversation: int, *which: ColumnElement[bool]) -> None:
    """Delete a ticket's partial results, and the jobs that would have added to them."""
    ours = folds.c.conversation == conversation
    conn.execute(delete(folds).where(ours, *which))
    queued = tables.jobs.c
    left = select(folds.c.id.cast(Text)).where(ours)
    orphaned = (queued.kind == "piece") & func.split_part(queued.target, "/", 1).not_in(left)
    conn.execute(delete(tables.jobs).where(queued.conversation == conversation, orphaned))


def _stamp(recipe: Recipe) -> str:
    """Pieces are cut for a window, though a finished summary serves under any."""
    return f"{recipe.key}/{recipe.summarizer.window}"


def _recipes(rules: Rules) -> dict[str, Recipe]:
    return {_stamp(recipe): recipe for recipe in (rules.recipe, rules.document_recipe) if recipe}


def _of(fold: Fold) -> ColumnElement[bool]:
    key = fold.head.id, _stamp(fold.recipe), fold.subject
    return tuple_(folds.c.conversation, folds.c.recipe, folds.c.subject) == key


def _begin(conn: Connection, channel: str, fold: Fold) -> int | None:
    """The new plan's id, unless another channel's job has just made the same plan."""
    plan = insert(folds).values(
        id=new_id(),
        conversation=fold.head.id,
        subject=fold.subject,
        parent=fold.parent,
        through=fold.through,
        reset=fold.head.reset,
        level=0,
        channel=channel,
        recipe=_stamp(fold.recipe),
    )
    found: int | None = conn.scalar(plan.on_conflict_do_nothing().returning(folds.c.id))
    return found


def _store(conn: Connection, fold: int, level: int, texts: Iterator[str]) -> None:
    rows = ({"fold": fold, "level": level, "number": at, "text": part} for at, part in enumerate(texts))
    while page := list(islice(rows, _PAGE)):
        conn.execute(insert(pieces), page)


def _ask(conn: Connection, job: Job, fold: int, steps: Steps) -> None:
    """File a job for each awaited piece that has none, or whose job gave up."""
    many = _awaited(conn, fold, skip=_FEW)
    priority = jobs.REBUILD if many else job.priority
    ticket = {"conversation": job.conversation, "tenant": job.tenant}
    conn.execute(_ASK, {**ticket, "fold": fold, "priority": priority, "paid": steps.summarizer.paid})


def _awaited(conn: Connection, fold: int, skip: int = 0) -> bool:
    waiting = select(pieces.c.number).where(pieces.c.fold == fold, pieces.c.reply.is_(None))
    return conn.scalar(waiting.offset(skip).limit(1)) is not None


def _replies(conn: Connection, fold: int, level: int) -> Iterator[str]:
    every = select(pieces.c.reply).where(pieces.c.fold == fold, pieces.c.level == level)
    for start in count(0, _PAGE):
        page = every.where(pieces.c.number.between(start, start + _PAGE - 1)).order_by(pieces.c.number)
        if not (replies := conn.scalars(page).all()):
            return
        yield from replies


def _spent(conn: Connection, fold: int) -> Usage:
    each = conn.scalars(select(pieces.c.usage).where(pieces.c.fold == fold))
    return sum((Usage(**payload.decode(usage)) for usage in each), Usage())
