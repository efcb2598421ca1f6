"""LlamaIndex's `Memory` on asyncpg, with no memory blocks, and an estimate in place of its tokenizer."""

from typing import Any

from llama_index.core.llms import ChatMessage
from llama_index.core.memory import Memory
from llama_index.core.storage.chat_store.base_db import MessageStatus
from llama_index.core.storage.chat_store.sql import SQLAlchemyChatStore

from benchmarks.dialogue import BUDGET, Message
from benchmarks.peers.base import Peer, batches


class LlamaIndex(Peer):
    name = "LlamaIndex Memory"
    blocking = False

    async def open(self) -> None:
        self.store = SQLAlchemyChatStore("llama_index_memory", async_engine=self.async_engine())
        self.memories: dict[str, Memory] = {}
        await self.store.count_messages("")

    def estimate(self, text: str) -> Any:
        """`Memory` takes only the length of what its tokenizer gives."""
        return range(round(len(text) / self.dialogue.chars_per_token))

    async def load(self, ticket: str, messages: list[Message]) -> None:
        memory = self.memories[ticket] = Memory(
            session_id=ticket,
            sql_store=self.store,
            token_limit=BUDGET,
            chat_history_token_ratio=1,
            tokenizer_fn=self.estimate,
        )
        natives, keep = [ChatMessage(**message) for message in messages], self.dialogue.keep
        for batch in batches(natives[:-keep]):
            await self.store.add_messages(ticket, batch, MessageStatus.ARCHIVED)
        if natives:
            await memory.aput_messages(natives[-keep:])

    async def turn(self, ticket: str, question: Message, reply: Message) -> list[Message]:
        memory = self.memories[ticket]
        await memory.aput(ChatMessage(**question))
        prompt = [{"role": one.role.value, "content": one.content or ""} for one in await memory.aget()]
        await memory.aput(ChatMessage(**reply))
        return prompt

    async def count(self, ticket: str) -> int:
        return await self.store.count_messages(ticket, status=None)
