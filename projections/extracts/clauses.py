"""Weigh each clause of a message by what it would be worth to whoever takes over the ticket."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from foldlog.projections.extracts.cues import cues
from foldlog.projections.extracts.records import Excerpt, calls, is_json, record
from foldlog.projections.extracts.sentences import Span, cut_before, quotable
from foldlog.projections.facts import MINOR, Fact, find_facts, is_labelled
from foldlog.store.messages import Call, Message

SPEAKERS = {"user": "customer", "assistant": "agent", "tool": "tool", "system": "note"}
DOCUMENT = "document"
_AT_ONCE = 120

_VALUE_WEIGHTS = {
    "plan": 9.0,
    "email": 9.5,
    "address": 8.0,
    "phone": 7.0,
    "identifier": 7.5,
    "amount": 6.5,
    "date": 6.0,
    "link": 4.0,
    "quantity": 3.0,
    "time": 1.5,
    "number": 1.0,
}
_CUE_WEIGHTS = {
    "customer": {
        "correction": 3.0,
        "personal": 5.0,
        "detail": 3.5,
        "promise": 1.0,
        "rule": 4.0,
        "request": 2.0,
        "when": 2.0,
    },
    "agent": {"promise": 9.0, "outcome": 8.0, "detail": 1.0, "correction": 1.0, "when": 3.0},
    "note": {"promise": 4.0, "outcome": 4.0, "correction": 3.0, "rule": 3.0, "when": 2.0},
    "tool": {"outcome": 4.0},
    DOCUMENT: {"detail": 2.0, "rule": 4.0, "promise": 3.0, "outcome": 2.0, "when": 1.0},
}
_TRUST = {"customer": 1.0, DOCUMENT: 1.0, "note": 0.7, "agent": 0.65, "tool": 0.45}
_IF_VAGUE = {"correction": 0.0, "promise": 0.6, "outcome": 0.6, "request": 0.6}
_EVENTS = ("correction", "promise", "outcome")
_STATEMENTS = (*_EVENTS, "personal", "rule")

_FIRST_PERSON = re.compile(r"\b(?:I|[Mm][ye]|[Ww]e|[Oo]ur|us|[Ii]ch|[Mm]eine?|[Jj]e|[Mm]on|[Mm]i)\b")
_LASTING = re.compile("name|call|prefer|rather|allerg|live|hei(?:ß|ss)e|appelle|llamo|зовут|我叫")
_YOURS = re.compile(r"\b(?:[Yy]our|[Tt]otal)\b")
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]{2,20}")
_UNPRINTABLE = re.compile(r"[\s\x00-\x1f\ud800-\udfff]+")
_RUN = re.compile(r"(?P<A>[A-Z]+)|(?P<a>[^\W\d_]+)|(?P<d>\d+)")
_LETTER = re.compile(r"\w")


@dataclass(slots=True, eq=False)
class Clause:
    """`facts` maps values to their kinds. `shape` is the text without its values and names, so that lines
    of a log or a template share one. `forms` is what the values look like, as `A-d` for `ORD-48213`,
    or else the phrases that marked it.
    """

    seq: int
    who: str
    start: int
    end: int
    text: str
    kind: str
    weight: float
    facts: dict[str, str]
    shape: str
    forms: tuple[str, ...]
    question: "Clause | None" = None
    tokens: int | None = None


def clauses(seq: int, message: Message, limit: int | None = None) -> Iterator[Clause]:
    """A message's clauses. With a `limit`, only the first few in so many characters at its two ends."""
    text = message.text
    who = SPEAKERS[message.role]
    excerpts: list[Excerpt] = []
    stretches = [(0, len(text))]
    if who == "tool" and is_json(text):
        excerpts, stretches = record(text, limit or len(text))
    elif any(isinstance(part, Call) for part in message.parts):
        excerpts, stretches = calls(message, text, limit or len(text))
    for excerpt in excerpts:
        yield restore(seq, who, excerpt.text, "record", excerpt.weight, excerpt.start, excerpt.end)
    ends = [(0, len(text))]
    if limit and len(text) > limit:
        head, tail = cut_before(text, 0, limit * 3 // 4), cut_before(text, 0, len(text) - limit // 4)
        ends = [(0, head), (tail, len(text))]
    for start, end in ends:
        within = [(max(left, start), min(right, end)) for left, right in stretches]
        yield from islice(prose(seq, who, text, within), _AT_ONCE if limit else None)


def prose(seq: int, who: str, text: str, stretches: list[Span]) -> Iterator[Clause]:
    weighed = (clause for stretch in stretches for clause in _weighed(seq, who, text, *stretch))
    few, steepness = (4, 0.25) if who == "customer" else (2, 0.4)
    while found := list(islice(weighed, _AT_ONCE)):
        # Thirty prices in one message are a list of options or a pasted table, not thirty facts.
        crowds = Counter(clause.forms for clause in found)
        for clause in found:
            if clause.facts and who != DOCUMENT:
                clause.weight *= min(1.0, few / crowds[clause.forms]) ** steepness
        yield from found


def restore(seq: int, who: str, text: str, kind: str, weight: float, start: int = 0, end: int = 0) -> Clause:
    """A clause whose kind and weight are known already."""
    text = _tidy(text)
    facts = find_facts(text)
    return Clause(seq, who, start, end, text, kind, weight, *_features(text, facts, cues(text)))


def _weighed(seq: int, who: str, text: str, start: int, end: int) -> Iterator[Clause]:
    for left, right in quotable(text, start, end):
        quote = _tidy(text[left:right])
        if _LETTER.search(quote):
            facts, said = find_facts(quote), cues(quote)
            kind, weight = _judge(who, quote, facts, said)
            yield Clause(seq, who, left, right, quote, kind, weight, *_features(quote, facts, said))


def _judge(who: str, text: str, facts: list[Fact], said: dict[str, str]) -> tuple[str, float]:
    values = sorted(((_value_weight(fact, text), fact.kind) for fact in facts), reverse=True)
    kind = values[0][1] if values and values[0][1] not in MINOR else "remark"
    named = _NAME.search(text) is not None
    own = who == "customer" and _FIRST_PERSON.search(text) is not None
    asks = text.endswith(("?", "？"))

    worth = {cue: weight for cue, weight in _CUE_WEIGHTS[who].items() if cue in said}
    if kind != "remark":
        worth.pop("request", None)
    elif not (values or named or "when" in said):
        # "Actually" and "I will" are common in chatter; with nothing concrete they say less.
        worth = {cue: weight * _IF_VAGUE.get(cue, 0.9) for cue, weight in worth.items()}
        if "courtesy" in said:
            worth.pop("promise", None)
    if who == "customer" and kind == "remark" and not own:
        # Pasted prose is full of "must" and "instead of". An instruction opens with them.
        for cue in worth.keys() & {"rule", "correction"}:
            worth[cue] *= 1 if text.lower().startswith(said[cue]) else 0.3

    statement = next((cue for cue in _STATEMENTS if worth.get(cue, 0) >= 3 and not asks), None)
    if statement and (kind == "remark" or statement in _EVENTS):
        kind = statement
    elif kind == "remark" and "request" in worth:
        kind = "request"

    weight = _mostly_first([value for value, _ in values]) + _mostly_first(list(worth.values()))
    weight += (1.5 if who == "customer" else 1.0) + 1.5 * named + own
    weight += 3.0 * (who == "customer" and _LASTING.search(said.get("personal", "")) is not None)
    weight += 4.0 * (kind == "promise" and "when" in said)
    weight += 2.0 * (who == "agent" and kind != "remark" and _YOURS.search(text) is not None)
    if asks:
        weight *= 0.8 if who == "customer" else 0.3
    polite = "courtesy" in said and (who != "customer" or (len(text) < 50 and kind == "remark"))
    if kind in ("remark", "request") and not values and (polite or (len(text) < 8 and text.isascii())):
        weight *= 0.1
    return kind, weight * _TRUST[who]


def _value_weight(fact: Fact, text: str) -> float:
    return _VALUE_WEIGHTS[fact.kind] + 1.5 * (fact.kind == "identifier" and is_labelled(text, fact.start))


def _mostly_first(weights: list[float]) -> float:
    """The greatest, and a little for the rest: a row of figures must not outweigh one order number."""
    greatest = max(weights, default=0.0)
    return greatest + min(1.5, 0.3 * (sum(weights) - greatest))


def _features(
    text: str, facts: list[Fact], said: dict[str, str]
) -> tuple[dict[str, str], str, tuple[str, ...]]:
    kept, at = [], 0
    for fact in facts:
        kept.append(text[at : fact.start])
        at = max(at, fact.end)
    major = [fact for fact in facts if fact.kind not in MINOR]
    return (
        {fact.value: fact.kind for fact in major},
        _NAME.sub("_", "_".join([*kept, text[at:]])).casefold(),
        tuple(fact.kind + _RUN.sub(lambda run: str(run.lastgroup), fact.text)[:4] for fact in major)
        or tuple(" ".join(phrase.split()[:2]) for phrase in said.values()),
    )


def _tidy(text: str) -> str:
    """One printable line, in which nobody can forge the label of another speaker."""
    return _UNPRINTABLE.sub(" ", text).replace("**", "").replace("[#", "[ #").strip()
