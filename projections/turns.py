"""The operations of a turn: append, prompt and preview."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import select

from foldlog.projections.build import build
from foldlog.projections.commit import Address, Commit
from foldlog.projections.entries import Entry
from foldlog.projections.intake import Filter, Incoming, take_in
from foldlog.projections.prompt import Prompt
from foldlog.projections.record import Record
from foldlog.projections.replay import replay
from foldlog.projections.rules import Rules
from foldlog.projections.sources import Sources
from foldlog.projections.tickets import Tickets
from foldlog.projections.view import Offer, Tools
from foldlog.store import formats, payload, read
from foldlog.store.errors import Conflict, FoldlogError, Forbidden, InvalidInput, StaleReply, Unavailable
from foldlog.store.events import Audience, Draft, Row
from foldlog.store.messages import Call, Json, Message, Result
from foldlog.store.tables import events

# In a shorter prompt, a provider's fixed overhead says more than its tokenizer does.
_LEAST_SAMPLE = 200
_STEPS_IN_SIGHT = 200
# The events that can change a prompt's words. A summary only rewords it.
_NEWS = ("message", "pin", "document", "retraction", "erasure")


@dataclass(frozen=True, slots=True)
class Stored:
    """Where a write stands in the log. It is `repeated` if its key was known, and nothing was stored now."""

    seqs: range
    repeated: bool = False

    @property
    def seq(self) -> int:
        return self.seqs[-1]


@dataclass(slots=True)
class Origin:
    """Where a write comes from."""

    key: str | None = None
    actor: str | None = None
    source_at: datetime | None = None


def append(
    tickets: Tickets,
    address: Address,
    given: Sequence[object],
    origin: Origin,
    audience: Audience | None = None,
    reply_to: Prompt | int | None = None,
    only_if_current: bool = False,
    usage: int | None = None,
) -> Stored:
    batch, reported = take_in(given, tickets.filter)
    if not batch:
        raise InvalidInput("There is nothing to append. Pass at least one message.", "messages")
    if only_if_current and reply_to is None:
        raise InvalidInput("`only_if_current` needs `reply_to`, the prompt to compare with.", "reply_to")
    if isinstance(reply_to, Prompt) and (reply_to.seq is None or reply_to.ticket != address.name):
        raise InvalidInput(
            "`reply_to` must come from this ticket's `prompt`, not from a preview.", "reply_to"
        )
    usage = usage or reported

    def step(commit: Commit) -> Stored:
        if earlier := commit.earlier(origin.key):
            return _repeated(commit, earlier, batch, audience)
        commit.claim(address)
        if reply_to is None:
            commit.tend(commit.rules())
            return Stored(add_messages(commit, batch, origin, audience, "customer"))
        seq, label, reader, counted = _answered(commit, reply_to, need_count=bool(usage))
        if only_if_current:
            _require_current(commit, seq, reader)
        stored = Stored(add_messages(commit, batch, origin, audience, reader, seq))
        if usage and counted >= _LEAST_SAMPLE:
            commit.add(
                [Draft("usage", payload.dump({"reported": usage, "counted": counted}), reader, label, seq)]
            )
        commit.tend(commit.rules(label.rpartition(":")[0]))
        return stored

    return tickets.write(address, step)


def prompt(
    tickets: Tickets,
    address: Address,
    given: Sequence[object],
    origin: Origin,
    channel: str | None = None,
    tools: list[Json] | None = None,
    instructions: str | None = None,
    customer_only: bool = False,
) -> Prompt:
    batch, _ = take_in(given, tickets.filter)
    instructions = _instructions(instructions, tickets.filter)

    def step(commit: Commit) -> Prompt | FoldlogError:
        key, first = None, None
        if earlier := commit.earlier(origin.key):
            if customer_only and earlier.audience == "internal":
                raise key_conflict(earlier)  # Whatever the content, so that a note can't be guessed at.
            if recorded := _recorded(commit, earlier, batch):
                _check_reader(recorded.audience, customer_only)
                return replay(commit.conn, commit.head, recorded)
            first = earlier.seq
        commit.claim(address)
        rules = commit.rules(channel)
        _check_reader(rules.audience, customer_only)
        if batch and not earlier:
            first = add_messages(commit, batch, origin, None, rules.audience)[0]
        elif not earlier:
            key = commit.key(origin.key)
        commit.tend(rules)
        try:
            offered = Offer(
                _offer_tools(commit, rules, tools), _offer_instructions(commit, rules, instructions)
            )
            sources = _sources(tickets, commit, address)
            built = build(address.name, commit.view(rules), offered, sources, commit.head.seq + 1)
        except Unavailable:
            raise
        except FoldlogError as error:
            return error  # Raised once the new messages are stored.
        record = payload.dump(built.record)
        draft = Draft(
            "prompt", record, rules.audience, rules.label, first, key=key, actor=commit.actor(origin.actor)
        )
        commit.add([draft], [built.record])
        return built

    outcome = tickets.write(address, step, opens_turn=True)
    if isinstance(outcome, FoldlogError):
        raise outcome
    return outcome


def _check_reader(audience: Audience, customer_only: bool) -> None:
    if customer_only and audience == "internal":
        raise Forbidden(
            "This prompt's policy is internal. Use a customer's channel, or a key with `internal`."
        )


def preview(
    tickets: Tickets,
    address: Address,
    given: Sequence[object],
    changes: Mapping[str, Any],
    channel: str | None = None,
    tools: list[Json] | None = None,
    instructions: str | None = None,
) -> Prompt:
    batch, _ = take_in(given, tickets.filter)
    instructions = _instructions(instructions, tickets.filter)
    with tickets.db.connect() as conn:
        state = tickets.read(conn, address)
        commit = Commit(conn, state, False, state.head)
        rules = commit.rules(channel)
        if changes:
            rules = Rules.trial(rules.policy.changed(**changes), rules.channel)
        if batch:
            add_messages(commit, batch, Origin(), None, rules.audience)
        offered = Offer(_offer_tools(commit, rules, tools), _offer_instructions(commit, rules, instructions))
        view = commit.view(rules)
        state.cache.put(state)
        return build(address.name, view, offered, _sources(tickets, commit, address))


def _sources(tickets: Tickets, commit: Commit, address: Address) -> Sources:
    stored = commit.state.head, commit.state.cache.shared
    return Sources(tickets.db, commit.conn, *stored, commit.events, commit.head.updated_at, address.customer)


def add_messages(
    commit: Commit,
    batch: Sequence[Incoming],
    origin: Origin,
    audience: Audience | None,
    usual: Audience,
    reply_to: int | None = None,
) -> range:
    seqs = range(commit.head.seq + 1, commit.head.seq + 1 + len(batch))
    actor = commit.actor(origin.actor)
    drafts = [
        Draft(
            "message",
            one.payload,
            audience or usual,
            one.message.role,
            reply_to,
            None,
            one.tokens,
            None,
            actor,
            origin.source_at,
        )
        for one in batch
    ]
    if audience is None and reply_to is None and usual == "customer" and commit.head.internal:
        _hide_internal_results(commit, batch, drafts)
    if origin.key is not None:
        drafts[0].key, drafts[0].through = commit.key(origin.key), seqs[-1]
    commit.add(drafts, [one.message for one in batch])
    return seqs


def _hide_internal_results(commit: Commit, batch: Sequence[Incoming], drafts: Sequence[Draft]) -> None:
    """A tool's result takes the audience of its call, or an agent's private look-up would reach the customer.

    Ids repeat, so in doubt it is internal: if an internal call with its id is open, or no call is in sight.
    """
    if not any(one.message.role == "tool" for one in batch):
        return
    steps = (events.c.kind == "message", events.c.label.in_(("assistant", "tool")))
    rows = read.rows_of(
        commit.conn, read.page(commit.head.id, 0, *steps, limit=_STEPS_IN_SIGHT, from_end=True)
    )
    awaited: Counter[tuple[Audience, str]] = Counter()

    def follow(message: Message, audience: Audience) -> None:
        for part in message.parts:
            if isinstance(part, Call):
                awaited[audience, part.id] += 1
            elif isinstance(part, Result) and awaited[audience, part.call_id]:
                awaited[audience, part.call_id] -= 1

    for row in rows:
        if row.payload:
            follow(formats.parse(payload.decode(row.payload)), row.audience)
    for one, draft in zip(batch, drafts, strict=True):
        ids = [part.call_id for part in one.message.parts if isinstance(part, Result)]
        if any(awaited["internal", id] or not awaited["customer", id] for id in ids):
            draft.audience = "internal"
        follow(one.message, draft.audience)


def _offer_tools(commit: Commit, rules: Rules, tools: list[Json] | None) -> Tools | None:
    """Tool definitions are stored once, as an event that prompts refer to."""
    if not tools:
        return None
    for known in commit.view(rules).tools:
        if known.definitions == tools:
            return known
    payload.encode(tools, "list of tools")
    commit.add([Draft("tools", payload.dump(formats.check_tools(tools)), rules.audience)])
    return commit.view(rules).tools[-1]


def _instructions(text: object, filter: Filter | None) -> str | None:
    if text is not None and not isinstance(text, str):
        raise InvalidInput("`instructions` must be a string.", "instructions")
    return (filter(text) if filter else text) if text and not text.isspace() else None


def _offer_instructions(commit: Commit, rules: Rules, system: str | None) -> Entry | None:
    if system is None:
        return None
    for known in commit.view(rules).instructions:
        if known.message and known.message.plain == system:
            return known
    text = payload.encode({"role": "system", "content": system}, "system text")
    commit.add([Draft("instructions", text, rules.audience)])
    return commit.view(rules).instructions[-1]


def _answered(commit: Commit, reply_to: Prompt | int, need_count: bool) -> tuple[int, str, Audience, int]:
    """The seq, policy, audience and counted tokens of the prompt that a reply answers."""
    if isinstance(reply_to, Prompt) and (reply_to.seq or 0) <= commit.head.seq:
        return reply_to.seq or 0, reply_to.rules.label, reply_to.audience, reply_to.record.get("counted", 0)
    if isinstance(reply_to, Prompt):
        raise InvalidInput("`reply_to` is a prompt of another store or tenant.", "reply_to")
    for view in () if need_count else list(commit.state.views.values()):
        if view.previous and view.previous.seq == reply_to:
            return reply_to, view.rules.label, view.rules.audience, 0
    row = read.row_at(commit.conn, commit.head.id, reply_to)
    if row.kind != "prompt":
        raise InvalidInput(
            f"`reply_to` must be a prompt's seq, but event {reply_to} is a {row.kind}.", "reply_to"
        )
    record: Record = payload.decode(row.payload or "{}")
    return row.seq, row.label or "", row.audience, record.get("counted", 0)


def _require_current(commit: Commit, seq: int, audience: Audience) -> None:
    if commit.state.head.seq == seq:
        return
    news = select(events.c.seq).where(
        events.c.conversation == commit.head.id, events.c.seq > seq, *read.bounds(_NEWS, None, audience)
    )
    if found := commit.conn.scalar(news.limit(1)):
        raise StaleReply(
            f"Event {found} came after the prompt at {seq}, so the reply was not stored. Build a new prompt."
        )


def _repeated(
    commit: Commit, first: Row, batch: Sequence[Incoming], audience: Audience | None = None
) -> Stored:
    seqs = range(first.seq, (first.through or first.seq) + 1)
    same = first.kind == "message" and len(seqs) == len(batch) and audience in (None, first.audience)
    if same:
        rows = read.rows_at(commit.conn, commit.head.id, seqs)
        same = all(same_payload(rows[seq], one.payload) for seq, one in zip(seqs, batch, strict=True))
    if not same:
        raise key_conflict(first)
    return Stored(seqs, repeated=True)


def _recorded(commit: Commit, earlier: Row, batch: Sequence[Incoming]) -> Row | None:
    """The prompt that was recorded under a repeated key. The first call may have stored only its messages."""
    if earlier.kind == "prompt" and not batch:
        return earlier if earlier.payload else None
    _repeated(commit, earlier, batch)
    where = (events.c.kind == "prompt", events.c.ref == earlier.seq, events.c.payload.is_not(None))
    return next(
        iter(read.rows_of(commit.conn, read.page(commit.head.id, earlier.seq, *where, limit=1))), None
    )


def same_payload(stored: Row, given: str) -> bool:
    """What was erased or redacted (and so has no count) can't be compared, and must not be stored again."""
    if stored.payload is None or stored.payload == given or stored.tokens is None:
        return True
    return bool(payload.decode(stored.payload) == payload.decode(given))


def key_conflict(earlier: Row) -> Conflict:
    return Conflict(f"This key was already used for other content, at event {earlier.seq}. Use a new key.")
