"""How often the messages that answer a question reach the prompt, word for word.

    python -m benchmarks.recall [DATA_FOLDER] [--no-semantic]

The support-desk set is always measured, and LoCoMo if a folder that holds `locomo.jsonl` is given.
"""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import mean
from typing import Any

import foldlog
from benchmarks.recall_sets import Conversation, locomo, support_desk
from foldlog.demo import scratch_store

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
    print(f"\n{title}: {len(conversations)} conversations, {len(probes)} probes\n")
    print(f"| Policy | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for name, policy in POLICIES.items():
        if semantic or "embedder" not in policy:
            shares = [measure(log, conversations, policy | {"budget": budget}) for budget in BUDGETS]
            cells = [*(share["all"] for share in shares), *(shares[1][kind] for kind in kinds)]
            print(f"| {name} | {' | '.join(f'{cell:.1%}' for cell in cells)} |", flush=True)
            if failures := log.failures():
                raise SystemExit(f"The workers' part failed, so these figures are void: {failures[0]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", nargs="?", type=Path, help="a folder that holds locomo.jsonl")
    parser.add_argument("--no-semantic", dest="semantic", action="store_false", help="skip the local model")
    arguments = parser.parse_args()
    with scratch_store() as url, foldlog.connect(url) as log:
        report(log, "Support desk (model-labelled)", list(support_desk()), arguments.semantic)
        if arguments.data:
            report(log, "LoCoMo", list(locomo(arguments.data / "locomo.jsonl")), arguments.semantic)


if __name__ == "__main__":
    main()
