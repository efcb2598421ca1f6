"""foldlog as users get it: exact counts, the hash chain and the prompt's record are all on."""

from typing import Any
from uuid import uuid4

import foldlog
from benchmarks.dialogue import BUDGET, Dialogue, Message
from benchmarks.peers.base import Peer

PLAYED = 60
"""A loaded ticket's last messages come by turns, so that a cold read meets their prompts' records."""


class Foldlog(Peer):
    """`url` is a migrated store. Each strategy has a channel of its name, so several can share one."""

    name = "foldlog"
    kind = "foldlog"

    def __init__(self, url: str, dialogue: Dialogue, connections: int = 1, **policy: Any) -> None:
        super().__init__(url, dialogue, connections)
        self.policy = {"strategy": "trim", "budget": BUDGET, "model": "gpt-4o-mini"} | policy
        self.channel = str(self.policy["strategy"])

    async def open(self) -> None:
        self.log = self.exits.enter_context(foldlog.connect(self.url))
        self.log.set_policy(self.channel, self.policy)

    async def load(self, ticket: str, messages: list[Message]) -> None:
        if earlier := messages[:-PLAYED]:
            self.log.conversation(ticket, channel=self.channel).append(*earlier)
        played = messages[-PLAYED:]
        for question, reply in zip(played[::2], played[1::2], strict=True):
            await self.turn(ticket, question, reply)

    async def turn(self, ticket: str, question: Message, reply: Message) -> list[Message]:
        handle = self.log.conversation(ticket, channel=self.channel)
        prompt = handle.prompt(question)
        messages = prompt.to_openai()
        handle.append(reply, reply_to=prompt)
        return messages

    async def count(self, ticket: str) -> int:
        return sum(1 for _ in self.log.conversation(ticket).history(kinds=["message"]))


class Stale(Foldlog):
    """Two clients take turns, so each finds its cache one turn behind."""

    name = "foldlog, another client served the last turn"

    async def open(self) -> None:
        await super().open()
        self.other = self.exits.enter_context(foldlog.connect(self.url))

    async def prepare(self) -> None:
        self.log, self.other = self.other, self.log


class Uncached(Foldlog):
    """Each turn has a client that knows the policy, from another ticket, and nothing of this one."""

    name = "foldlog, nothing of the ticket cached"

    async def prepare(self) -> None:
        self.log = self.log.for_tenant(self.log.tenant)
        self.log.conversation(uuid4().hex, channel=self.channel).prompt(self.dialogue.say("user"))


class Asynchronous(Foldlog):
    name = "foldlog, async"
    blocking = False

    async def open(self) -> None:
        await super().open()
        self.async_log = await self.exits.enter_async_context(foldlog.connect_async(self.url))

    async def turn(self, ticket: str, question: Message, reply: Message) -> list[Message]:
        handle = self.async_log.conversation(ticket, channel=self.channel)
        prompt = await handle.prompt(question)
        messages = prompt.to_openai()
        await handle.append(reply, reply_to=prompt)
        return messages
