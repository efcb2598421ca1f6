"""What `auto` saves over `full` on a long ticket, what it keeps, and how steady its prefix is.

The tickets are generated. Their filler has values of its own (versions, counts, request ids), so that the
planted facts are not the only things that look like facts.
"""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import foldlog
from benchmarks.bench import Bench
from benchmarks.phrases import AGENT, CUSTOMER, sentences, values
from benchmarks.report import Target, at_least, table
from foldlog.compare import Probe, Result, compare
from foldlog.compare.table import dollars
from foldlog.projections.tokens import count_text

TURNS, TOKENS, BUDGET = 100, 134_000, 5000
MODELS = ("gpt-4o-mini", "gpt-5")
REQUEST = "We are moving our warehouse to your platform, and I need help getting stock and billing across."

# What is said, the question that asks for it later, and the words that answer it.
FACTS = [
    ("We signed up for the annual Business plan.", "Which plan did we take?", "annual Business plan"),
    ("Our account number is AC-{n}.", "What is our account number?", "AC-{n}"),
    ("The hardware came under order ORD-{n}.", "Which order was the hardware on?", "ORD-{n}"),
    ("The setup fee we paid was ${m}.50.", "How much was the setup fee?", "${m}.50"),
    ("The old system shuts down on {d} September.", "When does the old system go away?", "{d} September"),
    ("Ship any replacements to {d} Tannery Road.", "Where should replacements go?", "{d} Tannery Road"),
    ("Copy stock{d}@depot.example on everything.", "Who should be copied?", "stock{d}@depot.example"),
    ("The night shift answers on +44 7700 900{m}.", "How do we reach the night shift?", "7700 900{m}"),
    ("Finance is disputing invoice INV-{n}.", "Which invoice is in dispute?", "INV-{n}"),
    ("The faulty scanner has the serial SN{n}X.", "Which scanner is the broken one?", "SN{n}X"),
    ("Your colleague gave us the voucher MOVE{m}.", "What was the discount code?", "MOVE{m}"),
    ("We pay with the card ending in 4{m}.", "Which card do we pay with?", "4{m}"),
    ("The returned printer is tracked as JD{n}GB.", "How can I track the printer?", "JD{n}GB"),
    ("Our VAT number is GB{n}{m}.", "What VAT number do you have for us?", "GB{n}{m}"),
    ("Purchase order PO-{n} has to be on every bill.", "What must appear on our bills?", "PO-{n}"),
    ("We were promised a credit of €{m}.", "How big a credit were we promised?", "€{m}"),
    ("The auditors visit on {d} November.", "When is the audit?", "{d} November"),
    ("An earlier case about this was CS-{n}.", "What was the earlier case?", "CS-{n}"),
    ("I prefer email to phone calls, by the way.", "How do I like to be contacted?", "prefer email"),
    ("Please never schedule downtime on Mondays.", "Which day is bad for downtime?", "downtime on Mondays"),
]


@dataclass
class Savings:
    stored_tokens: int
    request_kept: bool
    facts_held: int
    """In the last prompt, with nobody asking."""
    facts_answered: int
    """In the prompt that a question about each gets."""
    by_model: dict[str, tuple[Result, Result]]

    @property
    def cut(self) -> float:
        full, auto = next(iter(self.by_model.values()))
        return 1 - auto.total_tokens / full.total_tokens

    @property
    def cheaper(self) -> bool:
        return all((auto.cached_cost or 0) < (full.cached_cost or 0) for full, auto in self.by_model.values())


def long_ticket(seed: int) -> tuple[list[dict[str, str]], list[Probe]]:
    dice = random.Random(seed)
    messages, probes = [], []
    facts = dice.sample(FACTS, len(FACTS))
    left = TOKENS
    for turn in range(TURNS):
        size = int(left / (TURNS - turn) * (dice.uniform(0.6, 1.4) if turn < TURNS - 1 else 1))
        asked = [REQUEST] if turn == 0 else sentences(dice, CUSTOMER, size // 3)
        if turn % (TURNS // len(FACTS)) == 1:
            filled = values(dice)
            said, question, expect = (text.format(**filled) for text in facts.pop())
            asked.insert(dice.randrange(len(asked) + 1), said)
            probes.append(Probe(expect=expect, question=question))
        answer = sentences(dice, AGENT, size - count_text(" ".join(asked)))
        for role, text in (("user", " ".join(asked)), ("assistant", " ".join(answer))):
            messages.append({"role": role, "content": text})
            left -= count_text(text)
    return messages, probes


def live(log: foldlog.Log, id: str, messages: list[dict[str, str]]) -> Iterator[foldlog.Prompt]:
    log.set_policy("savings", {"strategy": "auto", "budget": BUDGET})
    ticket = log.conversation(id, channel="savings")
    for question, answer in zip(messages[::2], messages[1::2], strict=True):
        yield (prompt := ticket.prompt(question))
        ticket.append(answer, reply_to=prompt)
        log.catch_up()


def text_of(prompt: foldlog.Prompt) -> str:
    return "\n".join(message["content"] for message in prompt.to_openai())


def savings(log: foldlog.Log, seed: int, models: Sequence[str] = MODELS) -> Savings:
    """Facts are looked for in live prompts. Tokens and costs are those of `compare`."""
    messages, probes = long_ticket(seed)
    *_, last = live(log, f"long-{seed}", messages)
    ticket = log.conversation(f"long-{seed}")
    asked = (ticket.preview({"role": "user", "content": probe.question}) for probe in probes)
    answered = sum(probe.expect in text_of(prompt) for probe, prompt in zip(probes, asked, strict=True))
    by_model = {}
    for model in models:
        policies = [{"strategy": "full", "budget": 2 * TOKENS}, {"strategy": "auto", "budget": BUDGET}]
        report = compare(log, [policy | {"model": model} for policy in policies], tickets=[ticket.id])
        by_model[model] = report["full"], report["auto"]
    held = sum(probe.expect in text_of(last) for probe in probes)
    return Savings(ticket.info().tokens, REQUEST in text_of(last), held, answered, by_model)


def steadiness(log: foldlog.Log, seed: int, turns: int = 200) -> float:
    """The share of an ordinary chat's prompts that begin with the one before, up to its last question.

    Only the prompts after the chat has outgrown its budget count: until then all do.
    """
    dice = random.Random(seed)
    messages = [
        {"role": role, "content": " ".join(sentences(dice, patterns, dice.randrange(*sizes)))}
        for _ in range(turns)
        for role, patterns, sizes in (("user", CUSTOMER, (5, 50)), ("assistant", AGENT, (20, 120)))
    ]
    pairs = [(old.to_openai()[:-1], new) for old, new in pairwise(live(log, f"chat-{seed}", messages))]
    steady = [new.to_openai()[: len(old)] == old for old, new in pairs if new.omitted]
    return sum(steady) / len(steady)


def column(log: foldlog.Log, seed: int, found: Savings) -> dict[str, object]:
    full, auto = found.by_model[MODELS[0]]
    paid = {"budget": BUDGET, "summarizer": {"model": MODELS[0]}}
    usage = compare(log, [paid], tickets=[f"long-{seed}"])["auto"].summarizer
    return {
        "Tokens stored": f"{found.stored_tokens:,}",
        f"Facts of {len(FACTS)} in the last prompt": found.facts_held,
        f"Facts of {len(FACTS)} when asked for": found.facts_answered,
        "Tokens sent by `full`": f"{full.total_tokens:,}",
        "Tokens sent by `auto`": f"{auto.total_tokens:,}",
        **{
            f"Cost of `{result.name}` on {model}, cache warm": dollars(result.cached_cost)
            for model, pair in found.by_model.items()
            for result in pair
        },
        "Folds by the extractive summariser": auto.summarizer.calls,
        f"With {MODELS[0]} as summariser, estimated: calls": usage.calls,
        "Their tokens": f"{usage.input_tokens + usage.output_tokens:,}",
        "Their cost": dollars(usage.cost),
    }


def run(bench: Bench) -> Iterator[Target]:
    seeds = range(bench.pick(3, 1))
    with bench.store() as url, foldlog.connect(url) as log:
        found = [savings(log, seed) for seed in seeds]
        columns = [column(log, seed, found[seed]) for seed in seeds]
        steady = min(steadiness(log, seed) for seed in seeds)
    table(
        f"Tickets of {TURNS} turns, at a budget of {BUDGET:,}. Each target is judged on the worst.",
        ["", *(f"Ticket {seed + 1}" for seed in seeds)],
        ([name, *(one[name] for one in columns)] for name in columns[0]),
    )
    facts = min(min(one.facts_held, one.facts_answered) for one in found) / len(FACTS)
    yield at_least("Cut in the tokens sent", min(one.cut for one in found), 0.92, "{:.1%}")
    yield at_least("Facts kept", facts, 0.95, "{:.0%}")
    yield at_least(
        "Tickets that keep their first request", sum(one.request_kept for one in found), len(found), "{}"
    )
    yield at_least("Tickets that cost less, cache warm", sum(one.cheaper for one in found), len(found), "{}")
    yield at_least(
        "Ordinary chat past its budget: prompts that begin with the one before", steady, 0.8, "{:.0%}"
    )
