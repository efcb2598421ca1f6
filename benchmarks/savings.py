"""What `auto` saves over `full` on a long ticket, what it keeps, and how steady its prefix is.

    python -m benchmarks.savings [--seeds N]

The tickets are generated. Their filler has values of its own (versions, counts, request ids), so that the
planted facts are not the only things that look like facts.
"""

import argparse
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import foldlog
from foldlog.compare import Probe, Result, compare
from foldlog.compare.table import dollars
from foldlog.demo import scratch_store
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
PARTS = {
    "thing": "the picking list|the stock report|the label printer|the supplier feed|the returns screen|"
    "the nightly import|the bin map|the packing queue|the handheld app|the price table|the carrier link|"
    "the cycle count|the goods-in form|the reorder rule|the dashboard|the batch history",
    "fault": "freezes halfway|shows stale quantities|sorts in a strange order|drops the last row|"
    "takes ages to open|logs people out|duplicates a line|ignores the filter|comes up empty|rounds weights down",
    "when": "after lunch|when two people use it|on the older tablets|first thing in the morning|"
    "during a big delivery|once the shift changes|whenever the network is busy|right after a sync",
    "who": "the supervisor|one of the packers|our IT contractor|the day shift|a driver|the new starter",
    "fix": "clear the saved view|rebuild the index|turn off compact mode|map the columns again|"
    "reset the device profile|narrow the date range|reconnect the feed|raise the page size",
    "cause": "a cached layout|a unit mismatch|an expired session|a slow lookup|a leftover trial setting|"
    "an overlapping rule|a blank column|the way archived items are counted",
    "place": "the settings page|the admin menu|the device panel|the import wizard|the locations tab",
}
CUSTOMER = [
    "I noticed that {thing} {fault} {when}.",
    "According to {who}, {thing} {fault}, mostly {when}.",
    "We tried to {fix}, and {thing} still {fault}.",
    "Could it be {cause} that affects {thing}?",
    "It is not urgent, but {who} keeps asking why {thing} {fault}.",
    "Oddly enough {thing} behaves {when}, though {who} disagrees.",
    "I had a look in {place} and saw nothing about {thing}.",
    "Is there a way to {fix} without disturbing {who}?",
]
AGENT = [
    "When {thing} {fault}, the usual reason is {cause}.",
    "Open {place} and {fix}, then look at {thing} again.",
    "If it only happens {when}, that points to {cause} rather than to {thing} itself.",
    "It may help to have {who} {fix} first.",
    "Nothing is lost if you {fix}, since {thing} reads from the same records.",
    "Other sites have seen {cause} do this {when}.",
    "Should {thing} misbehave afterwards, {place} has a log that shows {cause}.",
    "There is no need to {fix} more than once.",
]
ASIDES = [
    "That was on version 4.{d}, for what it is worth.",
    "It affected about {m} rows.",
    "The trace shows request req_{n} taking {m} ms.",
    "It cleared up after {d} minutes.",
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


def values(dice: random.Random) -> dict[str, int]:
    return {"n": dice.randrange(10_000, 99_999), "m": dice.randrange(100, 999), "d": dice.randrange(2, 28)}


def sentences(dice: random.Random, patterns: list[str], tokens: int) -> list[str]:
    said: list[str] = []
    while tokens > 0:
        words = {name: dice.choice(options.split("|")) for name, options in PARTS.items()}
        said.append(dice.choice(ASIDES if dice.random() < 0.02 else patterns).format(**words, **values(dice)))
        tokens -= count_text(said[-1])
    return said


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


def report(log: foldlog.Log, seed: int) -> bool:
    found, steady = savings(log, seed), steadiness(log, seed)
    full, auto = found.by_model[MODELS[0]]
    print(f"Seed {seed}: {TURNS} turns, {found.stored_tokens:,} tokens stored, budget {BUDGET:,}")
    print(f"  First request kept: {'yes' if found.request_kept else 'no'}")
    print(
        f"  Facts of {len(FACTS)}: {found.facts_held} in the last prompt, {found.facts_answered} when asked for"
    )
    print(f"  Tokens sent: {auto.total_tokens:,} against {full.total_tokens:,}, a cut of {found.cut:.1%}")
    print(f"  Beside them: {auto.summarizer.calls} folds by the extractive summariser")
    paid = {"budget": BUDGET, "summarizer": {"model": MODELS[0]}}
    usage = compare(log, [paid], tickets=[f"long-{seed}"])["auto"].summarizer
    print(
        f"  Estimated for {MODELS[0]} as summariser: {usage.calls} calls, "
        f"{usage.input_tokens + usage.output_tokens:,} tokens, {dollars(usage.cost)}"
    )
    for model, (full, auto) in found.by_model.items():
        print(
            f"  Cost on {model}, cache warm: {dollars(auto.cached_cost)} against {dollars(full.cached_cost)}"
        )
    print(f"  Ordinary chat, past its budget: {steady:.0%} of prompts begin with the one before")
    kept = found.request_kept and min(found.facts_held, found.facts_answered) >= 0.95 * len(FACTS)
    return kept and found.cut > 0.92 and found.cheaper and steady >= 0.8


def main() -> None:
    parser = argparse.ArgumentParser(description=(__doc__ or "").splitlines()[0])
    parser.add_argument("--seeds", type=int, default=3, help="how many tickets to generate")
    seeds = range(parser.parse_args().seeds)
    with scratch_store() as url, foldlog.connect(url) as log:
        met = [report(log, seed) for seed in seeds]
    raise SystemExit(0 if all(met) else "A target was missed.")


if __name__ == "__main__":
    main()
