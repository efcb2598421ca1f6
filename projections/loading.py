"""Loading a view: its materialised row and the events since, or else straight from the log."""

from dataclasses import replace

from sqlalchemy import Connection, text

from foldlog.projections import snapshots
from foldlog.projections.entries import Entry
from foldlog.projections.notes import Note
from foldlog.projections.rules import Rules
from foldlog.projections.snapshots import Snapshot
from foldlog.projections.view import View
from foldlog.store.append import ViewRow, save_view
from foldlog.store.events import Row
from foldlog.store.heads import Head
from foldlog.store.read import by_index
from foldlog.store.statements import run

# Past this many events, finding the tail afresh is quicker than reading all that happened since.
MOST_BEHIND = 256
SAVE_EVERY = 24

# A document may be huge, and is read only when it is sent.
_SELECT = """
    SELECT seq, kind, audience, label, ref, through, tokens, salt, CASE WHEN kind <> 'document' THEN payload END
    FROM foldlog.events WHERE conversation = $1::bigint
"""
_STORED = "SELECT state FROM foldlog.views WHERE conversation = $1::bigint AND channel = $2 AND version = $3"
_PARTS = f"""
    {_SELECT} AND seq = ANY($2::text::int[])
    UNION ALL
    {_SELECT} AND seq BETWEEN least($3::int, $4::int + 1) AND $5::int AND (kind = 'message' OR seq > $4)
    ORDER BY seq
"""
_SINCE = f"""
    {_SELECT} AND seq > $2::int AND seq <= $3::int
    AND ($2 = 0 OR EXISTS (SELECT FROM foldlog.events WHERE conversation = $1 AND seq = $2 AND hash = $4))
    ORDER BY seq
"""
_SAVE = text(save_view("VALUES (:conversation, :channel, :version, :seq, :state)"))


def load(conn: Connection, head: Head, rules: Rules) -> View:
    """The view at `head`."""
    snapshot = Snapshot()
    if head.seq and rules.version is not None:
        for (state,) in run(conn, _STORED, (head.id, rules.channel, rules.version)):
            snapshot = snapshots.from_state(state)
    if head.reset <= snapshot.seq <= head.seq <= snapshot.seq + MOST_BEHIND:
        view = _restore(conn, head, rules, snapshot)
        view.memo["saved"] = snapshot.seq
        return view
    return rebuild(conn, head, rules)


def rebuild(conn: Connection, head: Head, rules: Rules) -> View:
    """The view at `head`, from the log alone."""
    tokens, doubted = rules.budget * 5 // 4 + 200, None
    while True:
        with by_index(conn):
            snapshot = snapshots.derive(conn, head, rules, tokens)
        view = _restore(conn, head, rules, snapshot)
        if snapshot.complete:
            return view
        # The tail may have begun inside an exchange. It is whole once the view has let that one go,
        # unless it opens on a result whose call may lie further back.
        if view.before >= snapshot.start:
            roles = (entry.role for exchange in view.exchanges for entry in exchange.entries)
            if (
                next((role for role in roles if role in ("assistant", "tool")), None) != "tool"
                or doubted == view.start
            ):
                return view
            doubted = view.start
        tokens *= 3


def save(conn: Connection, head: Head, view: View) -> None:
    conn.execute(_SAVE, {"conversation": head.id, **snapshots.to_row(view)._asdict()})


def lags(view: View, seq: int) -> bool:
    saved: int = view.memo.get("saved", 0)
    return not saved or seq - saved >= SAVE_EVERY


def row_if_due(view: View) -> ViewRow | None:
    """The view's row, if the stored one is missing or lags. Saving it at every turn costs more than it saves."""
    if not lags(view, view.seq):
        return None
    view.memo["saved"] = view.seq
    return snapshots.to_row(view)


def events_between(conn: Connection, old: Head, new: Head) -> list[Row] | None:
    """What brings a view from one head to the other; None if it must be loaded again."""
    if old.id != new.id or not new.reset <= old.seq < new.seq <= old.seq + MOST_BEHIND:
        return None
    return list(map(Row._make, run(conn, _SINCE, (new.id, old.seq, new.seq, old.hash)))) or None


def _restore(conn: Connection, head: Head, rules: Rules, snapshot: Snapshot) -> View:
    request = snapshot.request if snapshot.request and snapshot.request < snapshot.start else None
    apart = {*snapshot.opening, *filter(None, (request, snapshot.adopted))}
    wanted = "{" + ",".join(map(str, apart.union(snapshot.landmarks))) + "}"
    found = run(conn, _PARTS, (head.id, wanted, snapshot.start, snapshot.seq, head.seq)) if head.seq else []
    rows = list(map(Row._make, found))
    held = {row.seq: row for row in rows if row.seq in apart}
    view = View(
        rules,
        opening=tuple(Entry.of(held[seq], rules.counter) for seq in snapshot.opening),
        request=Entry.of(held[request], rules.counter) if request else None,
        complete=snapshot.complete,
        origin=snapshot.origin,
        before=snapshot.before,
        retracted=tuple((first, last) for first, last in snapshot.retracted),
        adopted=Note.of(held[snapshot.adopted]) if snapshot.adopted else None,
    )
    apart.difference_update(snapshot.landmarks)
    return replace(view.advance([row for row in rows if row.seq not in apart]), seq=head.seq)
