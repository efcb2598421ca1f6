"""Scripted tickets, and playing one as an application would: a prompt before each of the agent's answers."""

import tomllib
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from foldlog.client.ticket import Ticket
from foldlog.store.messages import Json

_PACE = timedelta(seconds=50)


def samples() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("samples.toml").read_text("utf-8"))


def play(
    ticket: Ticket,
    script: str,
    *,
    ended: datetime | None = None,
    answered: Callable[[], object] = lambda: None,
) -> None:
    """Each line of `script` is a verb, a colon and a text. `answered` runs after each answer."""
    lines = list(_lines(script))
    tools = [_tool(name) for name in dict.fromkeys(text.split()[0] for verb, text in lines if verb == "call")]
    ended = ended or datetime.now(UTC)
    call = ""
    for number, (verb, text) in enumerate(lines, 1):
        at = ended - _PACE * (len(lines) - number)
        match verb:
            case "customer":
                ticket.append({"role": "user", "content": text}, actor="widget", source_at=at)
            case "agent" | "call":
                call = f"call_{number}"
                reply = {"role": "assistant", "content": text} if verb == "agent" else _calling(call, text)
                prompt = ticket.prompt(tools=tools or None, actor="bot", source_at=at)
                ticket.append(reply, reply_to=prompt, actor="bot", source_at=at)
                answered()
            case "result":
                ticket.append(
                    {"role": "tool", "tool_call_id": call, "content": text}, actor="bot", source_at=at
                )
            case "note":
                note = {"role": "assistant", "content": text}
                ticket.append(note, audience="internal", actor="tier-2", source_at=at)
            case "ask":
                question, _, answer = text.partition(" => ")
                asked = {"role": "user", "content": question}
                prompt = ticket.prompt(asked, channel="assist", actor="tier-2", source_at=at)
                ticket.append(
                    {"role": "assistant", "content": answer}, reply_to=prompt, actor="bot", source_at=at
                )
            case "pin":
                ticket.pin(text, actor="tier-2")
            case "attach":
                ticket.attach(text, samples()["documents"][text], actor="widget")
            case "retract":
                *_, last = ticket.history(kinds=["message"])
                ticket.retract(last.seq, reason=text, actor="tier-2")
            case "move":
                ticket.move(text, actor="tier-2")
            case _:
                ticket.record(verb, {"reason": text}, actor="bot", source_at=at)


def _lines(script: str) -> Iterator[tuple[str, str]]:
    """An indented line continues the one before."""
    for line in script.replace("\n  ", " ").strip().splitlines():
        verb, _, text = line.partition(": ")
        yield verb, text


def _calling(id: str, text: str) -> Json:
    name, _, arguments = text.partition(" ")
    call = {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def _tool(name: str) -> Json:
    parameters = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}
