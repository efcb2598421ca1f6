"""Playing tickets, and looking at what the workers made of them."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from sqlalchemy import text

QUICK = {"strategy": "summary", "keep_recent": 2, "fold_at": 4, "budget": 4000}


def user(content):
    return {"role": "user", "content": content}


def agent(content):
    return {"role": "assistant", "content": content}


def open_ticket(log, policy, name="t-1", channel="chat"):
    log.set_policy(channel, policy)
    return log.conversation(name, channel=channel)


def turn(ticket, question, answer="Noted."):
    prompt = ticket.prompt(user(question))
    ticket.append(agent(answer), reply_to=prompt)
    return prompt


def backlog(exchanges, words=150):
    return [
        message
        for n in range(exchanges)
        for message in (user(f"Question {n}. " + "why " * words), agent(f"Answer {n}. " + "because " * words))
    ]


def summaries(ticket, kind="summary"):
    return list(ticket.history(kinds=[kind]))


def seqs(ticket):
    return [event.seq for event in ticket.history(kinds=["message"])]


def sent(prompt):
    return "\n".join(str(message["content"]) for message in prompt.to_openai())


def seqs_read(server):
    """The seq of each message that the model was shown, as often as it was shown."""
    new_texts = (request.text.rpartition("<new_text>")[2] for request in server.requests)
    return sorted(int(seq) for new in new_texts for seq in re.findall(r"^\[#(\d+) ", new, re.MULTILINE))


def query(log, sql):
    with log.db.connect() as conn:
        result = conn.execute(text(sql))
        return result.all() if result.returns_rows else None


def leftovers(log):
    return query(log, "SELECT id FROM foldlog.folds UNION ALL SELECT fold FROM foldlog.pieces")


def skip_waits(log):
    """As if the time that failed jobs were told to wait had passed."""
    query(log, "UPDATE foldlog.jobs SET due_at = now() WHERE due_at IS NOT NULL")
    query(log, "DELETE FROM foldlog.pauses")


@contextmanager
def while_the_model_works(log, gate):
    """Catch up in another thread, and run the block while its call is held at `gate`."""
    with ThreadPoolExecutor(1) as pool:
        caught_up = pool.submit(log.catch_up)
        try:
            gate.wait()
            yield
        finally:
            gate.open()
        caught_up.result()
