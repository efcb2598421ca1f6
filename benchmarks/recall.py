"""How often the messages that answer a question reach the prompt, word for word.

The support-desk set is always measured, and LoCoMo if the data folder holds `locomo.jsonl`.
"""

from collections import defaultdict
from collections.abc import Sequence
from importlib.util import find_spec
from statistics import mean
from typing import Any

import foldlog
from benchmarks.bench import Bench
from benchmarks.recall_sets import Conversation, locomo, support_desk
from benchmarks.report import Target, paragraph, table

BUDGETS = (1000, 2000, 4000)
POLICIES: dict[str, dict[str, Any]] = {
    "trim": {"strategy": "trim"},
    "recall": {"strategy": "recall"},
    "auto": {"strategy": "auto"},
    "recall, semantic": {"strategy": "recall", "embedder": "local"},
    "auto, semantic": {"strategy": "auto", "embedder": "local"},
}


def measure(
    log: foldlog.Log, conversations: Sequence[Conversation], policy: dict[str, Any]
) -> dict[str, float]:
    """The share of probes whose evidence is all in the prompt: in all, and by kind."""
    log.set_policy("default", policy)
    log.catch_up()
    hits: defaultdict[str, list[bool]] = defaultdict(list)
    for conversation in conversations:
        ticket = log.conversation(conversation.id)
        for probe in conversation.probes:
            prompt = ticket.preview(*probe.asked)
            sent = "\n".join(message["content"] for message in prompt.to_openai())
            hit = all(conversation.messages[number]["content"] in sent for number in probe.evidence)
            hits["all"].append(hit)
            hits[probe.kind].append(hit)
    return {kind: mean(found) for kind, found in hits.items()}


def report(log: foldlog.Log, title: str, conversations: Sequence[Conversation], semantic: bool) -> None:
    log = log.for_tenant(title)
    log.set_policy("default", POLICIES["trim"] | {"budget": BUDGETS[0]})
    for conversation in conversations:
        log.conversation(conversation.id).append(*conversation.messages)
    probes = [probe for conversation in conversations for probe in conversation.probes]
    kinds = sorted({probe.kind for probe in probes})
    columns = [*(f"{budget:,}" for budget in BUDGETS), *(f"{kind} at {BUDGETS[1]:,}" for kind in kinds)]
    rows = []
    for name, policy in POLICIES.items():
        if semantic or "embedder" not in policy:
            shares = [measure(log, conversations, policy | {"budget": budget}) for budget in BUDGETS]
            cells = [*(share["all"] for share in shares), *(shares[1][kind] for kind in kinds)]
            rows.append([name, *(f"{cell:.1%}" for cell in cells)])
            if failures := log.failures():
                raise SystemExit(f"The workers' part failed, so these figures are void: {failures[0]}")
    table(f"{title}: {len(conversations)} conversations, {len(probes)} probes.", ["Policy", *columns], rows)


def run(bench: Bench) -> list[Target]:
    if not (semantic := not bench.quick and find_spec("fastembed") is not None):
        paragraph(
            "Semantic recall was not measured: it needs the extra `semantic`, and a run without `--quick`."
        )
    sets = {"Support desk (model-labelled)": list(support_desk())}
    if bench.data:
        sets["LoCoMo"] = list(locomo(bench.data / "locomo.jsonl"))
    with bench.store() as url, foldlog.connect(url) as log:
        for title, conversations in sets.items():
            report(log, title, bench.pick(conversations, conversations[:1]), semantic)
    return []
