from collections import Counter

from foldlog.projections.tokens import count_text
from tests.waiting import eventually
from tests.workers.folds.tickets import (
    QUICK,
    agent,
    backlog,
    leftovers,
    open_ticket,
    query,
    sent,
    seqs,
    seqs_read,
    skip_waits,
    summaries,
    turn,
    user,
    while_the_model_works,
)

CLAUSES = [
    f"Section {n} restates the general conditions of the agreement at some length." for n in range(700)
]
CONTRACT = "\n".join([*CLAUSES[:400], "The early termination fee is $1,150.", *CLAUSES[400:]])


def tool_round(n):
    ids = [f"call_{n}_{letter}" for letter in "abc"]
    calls = [{"id": id, "type": "function", "function": {"name": "look", "arguments": "{}"}} for id in ids]
    results = [{"role": "tool", "tool_call_id": id, "content": "row " * 100} for id in ids]
    return [{"role": "assistant", "content": None, "tool_calls": calls}, *results]


def test_a_range_beyond_the_window_is_folded_in_levels_and_nothing_is_skipped(log, model_server):
    model_server.default = "word " * 300
    ticket = open_ticket(log, QUICK | {"summarizer": model_server.summarizer(window=2048)})
    rounds = [message for n in range(25) for message in tool_round(n)]
    ticket.append(user("Check everything."), *rounds, agent("Done."), *backlog(1))
    log.catch_up()

    [summary] = summaries(ticket)
    assert seqs_read(model_server) == list(range(1, summary.through + 1)) == seqs(ticket)[:-2]
    bodies = [request.body["messages"][1]["content"] for request in model_server.requests]
    assert not any(body.splitlines()[1].count(" tool] ") for body in bodies)
    assert sum("[#" not in body for body in bodies) > 2
    assert all(count_text(call.text) + call.body["max_tokens"] <= 2048 for call in model_server.requests)
    assert summary.data["calls"] == len(model_server.requests)
    assert leftovers(log) == query(log, "SELECT kind FROM foldlog.jobs") == []


def test_one_long_message_is_read_whole(log, model_server):
    ticket = open_ticket(log, QUICK | {"summarizer": model_server.summarizer()})
    ticket.append(user(CONTRACT), agent("I have read it."), *backlog(1))
    log.catch_up()
    read = "".join(request.text for request in model_server.requests)
    assert all(read.count(clause) == 1 for clause in CLAUSES)
    assert "[#1 customer] The early termination fee is $1,150." in summaries(ticket)[0].data["text"]


def test_a_document_is_condensed_in_chunks_of_3000_tokens(log, model_server):
    ticket = open_ticket(log, {"budget": 3000, "summarizer": model_server.summarizer()})
    ticket.attach("contract.txt", CONTRACT)
    ticket.attach("note.txt", "Short enough as it is.")
    log.catch_up()
    sizes = [count_text(request.body["messages"][1]["content"]) for request in model_server.requests]
    assert len(sizes) == count_text(CONTRACT) // 3000 + 2
    assert max(sizes) <= 3000
    [condensed] = summaries(ticket, "condensation")
    assert (condensed.ref, condensed.data["name"]) == (1, "contract.txt")
    assert "$1,150" in condensed.data["text"]
    assert condensed.data["text"] in sent(turn(ticket, "What does it cost to leave?"))


def test_a_document_is_condensed_with_no_key(log):
    ticket = open_ticket(log, {"strategy": "trim", "budget": 3000})
    ticket.attach("contract.txt", CONTRACT)
    log.catch_up()
    assert "The early termination fee is $1,150." in sent(turn(ticket, "What does it cost to leave?"))


def test_only_the_failed_piece_is_paid_for_again_though_the_ticket_grows(log, model_server):
    ticket = open_ticket(log, QUICK | {"summarizer": model_server.summarizer()})
    ticket.append(*backlog(30))
    model_server.reply("Fine.")
    model_server.fail(500)
    log.catch_up()
    assert summaries(ticket) == []
    ticket.append(*backlog(2))
    log.catch_up()
    skip_waits(log)
    log.catch_up()
    repeats = Counter(request.text for request in model_server.requests)
    assert [text for text, times in repeats.items() if times > 1 and "[#" in text] == [
        model_server.requests[1].text
    ]
    assert [(summary.ref, summary.through) for summary in summaries(ticket)] == [(1, 58), (59, 62)]


def test_a_new_policy_stops_the_old_ones_pieces(log, model_server):
    ticket = open_ticket(log, QUICK | {"summarizer": model_server.summarizer()})
    ticket.append(*backlog(40))
    with while_the_model_works(log, model_server.hold()):
        log.set_policy("chat", QUICK)
    assert len(model_server.requests) == 1
    assert [summary.data["summarizer"] for summary in summaries(ticket)] == ["extractive"]
    assert leftovers(log) == []


def test_workers_run_pieces_in_parallel_and_resume_after_a_kill(
    log, database_url, start_worker, model_server
):
    ticket = open_ticket(log, {"budget": 3000, "summarizer": model_server.summarizer()})
    model_server.reply("The first piece.")
    gates = [model_server.hold(), model_server.hold()]
    ticket.attach("contract.txt", CONTRACT)
    doomed = start_worker(database_url)
    for gate in gates:
        gate.wait()
    eventually(lambda: query(log, "SELECT FROM foldlog.pieces HAVING count(text) = 2"))
    doomed.kill()
    doomed.wait()
    query(log, "UPDATE foldlog.jobs SET leased_until = now() WHERE leased_until IS NOT NULL")
    before = len(model_server.requests)

    log.catch_up()
    [condensed] = summaries(ticket, "condensation")
    assert len(model_server.requests) == before + 2 + 1
    assert "The first piece." in model_server.requests[-1].text
    assert condensed.data["calls"] == before + 1
    assert leftovers(log) == []
