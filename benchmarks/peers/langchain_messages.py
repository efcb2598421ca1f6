"""LangChain's messages, for both of its stores. `trim_messages` is given an estimate, not a tokenizer."""

from collections.abc import Sequence

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, trim_messages

from benchmarks.dialogue import BUDGET, Dialogue, Message

ROLES = {"human": "user", "ai": "assistant"}


def native(message: Message) -> BaseMessage:
    return (HumanMessage if message["role"] == "user" else AIMessage)(message["content"])


def trimmed(messages: Sequence[BaseMessage], dialogue: Dialogue) -> list[Message]:
    def estimate(some: list[BaseMessage]) -> int:
        return round(sum(len(message.content) for message in some) / dialogue.chars_per_token)

    kept = trim_messages(messages, max_tokens=BUDGET, token_counter=estimate, start_on="human")
    return [{"role": ROLES[message.type], "content": str(message.content)} for message in kept]
