"""Against a real model server. For llama.cpp:

llama-server -m model.gguf -c 2048 --port 8080
FOLDLOG_TEST_MODEL_URL=http://127.0.0.1:8080/v1 pytest tests/workers/folds/test_real_model.py
"""

import os

import pytest

from tests.workers.folds.test_when_folds_happen import FIVE_TURNS
from tests.workers.folds.tickets import open_ticket, sent, skip_waits, summaries, turn, user

URL = os.environ.get("FOLDLOG_TEST_MODEL_URL")
MODEL = os.environ.get("FOLDLOG_TEST_MODEL", "local")


@pytest.mark.skipif(not URL, reason="FOLDLOG_TEST_MODEL_URL names no model server")
@pytest.mark.timeout(900)
def test_a_real_model_folds_a_ticket_and_the_facts_survive(log):
    summarizer = {"model": MODEL, "base_url": URL, "window": 2048, "timeout": 300}
    policy = {"strategy": "summary", "keep_recent": 2, "fold_at": 10, "summary_tokens": 300}
    ticket = open_ticket(log, policy | {"summarizer": summarizer})
    for question, answer in FIVE_TURNS:
        turn(ticket, question, answer)
    log.catch_up()
    # A small model may run on past its limit, and such a reply is rightly refused.
    while not summaries(ticket) and log.failures()[0].retry_at:
        skip_waits(log)
        log.catch_up()
    assert log.failures() == []
    [summary] = summaries(ticket)
    print(summary.data["text"])
    assert summary.tokens <= 300
    assert summary.data["input_tokens"] > 100
    assert summary.data["output_tokens"] > 0
    assert all(fact in summary.data["text"].lower() for fact in ("team plan", "inv-2041", "inv-2042", "240"))
    assert summary.data["text"] in sent(ticket.preview(user("Thanks.")))
