"""A turn's reads, memory and storage don't grow with the ticket. Work is counted here, never timed."""

import tracemalloc

import psycopg
import pytest
from sqlalchemy import text

import foldlog
from foldlog.store.statements import Direct
from tests.talk import agent, chat, user

BLOCKS = text("""
    SELECT heap_blks_hit + heap_blks_read + idx_blks_hit + idx_blks_read
    FROM pg_statio_user_tables WHERE relname = 'events'
""")


@pytest.fixture(scope="module")
def url(new_database):
    with new_database() as url:
        with foldlog.connect(url) as log:
            for name, turns in (("short", 200), ("long", 10_000)):
                log.conversation(name).append(*chat(turns))
        yield url


def blocks_read(log):
    with log.db.connect(again=True) as conn:  # The one that turns use: each flushes its own counts.
        conn.execute(text("SELECT pg_stat_force_next_flush()"))
        return conn.scalar(BLOCKS)


@pytest.mark.parametrize("strategy", ["trim", "window", "summary", "zones"])
def test_a_cold_turn_reads_and_holds_as_much_at_20000_messages_as_at_400(url, strategy):
    costs = {}
    for name in ("short", "short", "long"):
        with foldlog.connect(url) as log:
            log.set_policy(strategy, {"strategy": strategy, "budget": 2000 + len(costs)})
            before = blocks_read(log)
            tracemalloc.start()
            log.conversation(name).prompt(user("And now?"), channel=strategy)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            costs[name] = (blocks_read(log) - before, peak)
    assert 0 < costs["long"][0] < 2 * costs["short"][0]
    assert costs["long"][1] < 2 * costs["short"][1]


def test_a_warm_turn_is_two_statements_and_a_small_record(url, monkeypatch):
    with foldlog.connect(url) as log:
        log.set_policy("default", {"strategy": "trim", "budget": 4000})
        ticket = log.conversation("long")
        ticket.prompt(user("Warm up."))
        statements, direct, execute = [], Direct.run, psycopg.Cursor.execute
        monkeypatch.setattr(Direct, "run", lambda *a: statements.append(a[1]) or direct(*a))
        monkeypatch.setattr(
            psycopg.Cursor, "execute", lambda *a, **k: statements.append(a[1]) or execute(*a, **k)
        )
        prompt = ticket.prompt(user("And now?"))
        ticket.append(agent("Now this."), reply_to=prompt)
        assert len(statements) == 2
        assert len(str(prompt.record)) < 200
