"""The OpenAI Agents SDK's `SQLAlchemySession` on asyncpg, kept for each ticket and read with a limit."""

from typing import Any

from agents.extensions.memory import SQLAlchemySession

from benchmarks.dialogue import Message
from benchmarks.peers.base import Peer


class OpenAIAgents(Peer):
    name = "OpenAI Agents SQLAlchemySession"
    blocking = False

    async def open(self) -> None:
        self.engine = self.async_engine()
        self.sessions: dict[str, Any] = {}
        await SQLAlchemySession("", engine=self.engine, create_tables=True).get_items()

    async def load(self, ticket: str, messages: list[Message]) -> None:
        self.sessions[ticket] = SQLAlchemySession(ticket, engine=self.engine)
        await self.sessions[ticket].add_items(messages)

    async def turn(self, ticket: str, question: Message, reply: Message) -> list[Message]:
        session = self.sessions[ticket]
        await session.add_items([question])
        prompt: list[Message] = await session.get_items(self.dialogue.keep)
        await session.add_items([reply])
        return prompt

    async def count(self, ticket: str) -> int:
        return len(await self.sessions[ticket].get_items())
