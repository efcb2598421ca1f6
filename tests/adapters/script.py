"""What the model is scripted to say, and what every ticket must look like afterwards."""

import asyncio
import functools
import json

from foldlog.store.formats import parse

INSTRUCTIONS = "You work for a parcel service."
SYSTEM = {"role": "system", "content": f"Be brief.\n\n{INSTRUCTIONS}"}
PIXEL = (
    "data:image/png;base64,"
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
ROUND = ["Where is A?", 'track({"order": "A"})', "A is in transit"]
REASONING = {
    "type": "reasoning",
    "id": "rs_1",
    "summary": [
        {"type": "summary_text", "text": "Look it up."},
        {"type": "summary_text", "text": "Then say."},
    ],
    "encrypted_content": "sealed",
}
REASONED_CALL = {
    "type": "function_call",
    "id": "fc_1",
    "call_id": "call_A",
    "name": "track",
    "arguments": '{"order": "A"}',
}


def run(test):
    """Run a coroutine as a test, with its fixtures."""

    @functools.wraps(test)
    def sync(*args, **fixtures):
        asyncio.run(test(*args, **fixtures))

    return sync


def track(order: str) -> str:
    """Find where an order is."""
    return f"{order} is in transit"


def user(text):
    return {"role": "user", "content": text}


def says(text):
    return {"role": "assistant", "content": text}


def calls(*orders, name="track", text=None, argument="order"):
    made = [
        {
            "id": f"call_{one}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps({argument: one})},
        }
        for one in orders
    ]
    return {"role": "assistant", "content": text, "tool_calls": made}


def said(ticket, **filters):
    """The log's messages as lines of text, which are the same whichever format holds them."""
    events = ticket.history(kinds=["message"], **filters)
    lines = (line for event in events for line in parse(event.data).text.splitlines())
    return [line.replace('":"', '": "') for line in lines]  # Some frameworks spell arguments anew.


def fill(ticket, count):
    pairs = (
        (user(f"Question {n} about a parcel."), says(f"Answer {n}, at some length."))
        for n in range(count // 2)
    )
    ticket.append(*(message for pair in pairs for message in pair))


def plain(messages):
    """Without the differences that mean nothing to a provider."""
    if isinstance(messages, list):
        return [plain(one) for one in messages]
    if not isinstance(messages, dict):
        return messages
    kept = {
        key: plain(value) for key, value in messages.items() if value and (key, value) != ("detail", "auto")
    }
    return kept | ({"arguments": json.loads(kept["arguments"])} if "arguments" in kept else {})


def assert_recorded(ticket, requests):
    """Each request is a recorded prompt, tools included, and each of the agent's messages answers one."""
    prompts = [ticket.sent(event.seq) for event in ticket.history(kinds=["prompt"])]
    assert [plain(prompt.to_openai()) for prompt in prompts] == [plain(one["messages"]) for one in requests]
    for prompt, request in zip(prompts, requests, strict=True):
        assert _names(prompt.tools()) == _names(request.get("tools", ()))
    live = ticket.history(kinds=["message"], after=prompts[0].seq)
    assert {event.reply_to for event in live if event.role == "assistant"} <= {one.seq for one in prompts}


def _names(tools):
    return sorted(tool["function"]["name"] for tool in tools)
