"""Filling a store with a small sample desk."""

import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from foldlog.client.log import Log
from foldlog.demo.scripts import play, samples


def fill(log: Log) -> list[str]:
    """Add the sample policies and tickets, and return the tickets' ids. What exists already is left alone."""
    desk = samples()
    for channel, versions in desk["policies"].items():
        for version in () if log.policy_history(channel) else versions:
            note = version.pop("note", None)
            log.set_policy(channel, version, actor="desk-admin", note=note)
    now = datetime.now(UTC)
    tickets = sorted(desk["tickets"].items(), key=lambda item: -item[1]["hours_ago"])
    for id, sample in tickets:
        ticket = log.conversation(id, channel=sample["channel"], customer=sample["customer"])
        if next(ticket.history(), None):
            continue
        script = sample["script"].replace("rollout:\n", "".join(_rollout(desk["rollout"])))
        play(ticket, script, ended=now - timedelta(hours=sample["hours_ago"]), answered=log.catch_up)
        ticket.set_attributes(sample["attributes"], actor="bot")
    log.catch_up()
    return [id for id, _ in tickets]


def _rollout(wording: dict[str, Any]) -> Iterator[str]:
    """The long middle of a ticket in which one branch after another is moved."""
    dice = random.Random(7)
    for branch in wording["branches"]:
        for trouble, advice in dice.sample(wording["troubles"], 2):
            values = {"branch": branch, "device": f"TRM-{dice.randrange(10_000, 99_999)}"}
            yield f"customer: {dice.choice(wording['openings'])} {trouble}\n".format(**values)
            yield f"agent: {advice} {dice.choice(wording['closings'])}\n".format(**values)
