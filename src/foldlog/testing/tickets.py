"""Made-up support traffic for the contract: plain turns, tool rounds, and the untidiness of real logs."""

import json

from foldlog.store.messages import Json


def turn(number: int) -> list[Json]:
    """One exchange. Every third uses tools, and every fifth has a fault that real logs have."""
    order = f"ORD-{4000 + number}"
    messages: list[Json] = [
        {"role": "user", "content": f"Question {number}: where has my order {order} got to?"}
    ]
    if number % 3 == 0:
        ids = ["call_a", "call_b"][: 1 + number % 2]
        function = {"name": "track", "arguments": json.dumps({"order": order})}
        calls = [{"id": id, "type": "function", "function": function} for id in ids]
        messages.append({"role": "assistant", "content": None, "tool_calls": calls})
        scans = " ".join(f"Day {day}: sorted at depot {number}." for day in range(1, 9))
        messages += [{"role": "tool", "tool_call_id": id, "content": scans} for id in ids]
    if number % 5 == 0:
        faults: list[Json] = [
            {"role": "system", "content": f"The ticket was moved to queue {number}."},
            {"role": "tool", "tool_call_id": "call_lost", "content": "A result that has no call."},
            {"role": "assistant", "content": " "},
        ]
        messages.append(faults[number // 5 % len(faults)])
    return [
        *messages,
        {"role": "assistant", "content": f"Answer {number}: {order} left the depot this morning."},
    ]
