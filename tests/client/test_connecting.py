import asyncio
import inspect

import psycopg
import pytest
from sqlalchemy import create_engine, make_url, text
from sqlalchemy.ext.asyncio import create_async_engine

import foldlog
from tests.talk import agent, chat, contents, user


def test_an_unmigrated_database_names_the_command_and_works_after_it(empty_database_url):
    with foldlog.connect(empty_database_url) as log:
        with pytest.raises(foldlog.NotMigrated, match="Run `foldlog migrate`"):
            log.conversation("t").append(user("Hi."))
        log.migrate()
        log.migrate()
        assert log.conversation("t").append(user("Hi.")).seq == 1


def test_a_newer_schema_is_refused(database_url):
    with psycopg.connect(database_url) as conn:
        conn.execute("UPDATE foldlog.alembic_version SET version_num = '9999'")
    with foldlog.connect(database_url) as log:
        for use in (log.policies, log.migrate):
            with pytest.raises(foldlog.NotMigrated, match="Upgrade foldlog"):
                use()


def test_an_unreachable_database_is_one_clear_error_without_the_password(tmp_path):
    url = f"postgresql://desk:hunter2@/desk?host={tmp_path}"
    with (
        foldlog.connect(url) as log,
        pytest.raises(foldlog.Unavailable, match="PostgreSQL is running") as caught,
    ):
        log.policies()
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("url", ["sqlite:///desk.db", "localhost", 5432])
def test_something_else_than_a_postgres_url_is_refused(url):
    with pytest.raises(foldlog.InvalidInput, match="URL"):
        foldlog.connect(url)


def test_a_connection_that_the_server_closed_is_replaced_unnoticed(log, database_url):
    ticket = log.conversation("t")
    ticket.append(user("Before."))
    with psycopg.connect(database_url) as conn:
        conn.execute("""
            SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
            WHERE datname = current_database() AND pid <> pg_backend_pid()
        """)
    assert ticket.append(user("After.")).seq == 2


def test_turns_go_on_after_the_prepared_statements_are_dropped(log):
    ticket = log.conversation("t")
    for number in range(1, 4):
        assert ticket.append(user("Hi.")).seq == number
        with log.db.connect(again=True) as conn:
            conn.exec_driver_sql("DEALLOCATE ALL")


def test_the_applications_engine_is_borrowed_and_left_as_it_was(database_url, log):
    engine = create_engine(make_url(database_url).set(drivername="postgresql+psycopg"), pool_size=1)
    with foldlog.connect(engine) as borrowed:
        borrowed.set_policy("default", {"system": "Ours."})
        borrowed.conversation("t").prompt(user("Hi."), actor="bot")
    assert contents(log.conversation("t").preview()) == ["Ours.", "Hi."]
    with engine.connect() as conn:
        conn.execute(text("CREATE TABLE rolled_back ()"))
        conn.rollback()
        assert conn.scalar(text("SELECT to_regclass('rolled_back')")) is None
    engine.dispose()


@pytest.mark.parametrize(
    ("sync", "twin"), [(foldlog.Log, foldlog.AsyncLog), (foldlog.Ticket, foldlog.AsyncTicket)]
)
def test_the_async_client_has_the_same_surface(sync, twin):
    def surface(kind):
        public = (name for name in dir(kind) if not name.startswith("_"))
        return {name: list(inspect.signature(getattr(kind, name)).parameters) for name in public}

    assert surface(twin) == surface(sync)


@pytest.mark.parametrize("own_engine", [False, True])
def test_async_turns_run_side_by_side_and_fold(database_url, own_engine):
    async def talk(log, name):
        ticket = log.conversation(name)
        for question, answer in zip(chat(4)[::2], chat(4)[1::2], strict=True):
            await ticket.append(answer, reply_to=await ticket.prompt(question))
        await log.conversation("shared").append(user(name), agent(name))
        return [message async for message in ticket.messages()]

    async def main():
        engine = create_async_engine(make_url(database_url).set(drivername="postgresql+psycopg"))
        async with await foldlog.connect_async(engine if own_engine else database_url) as log:
            await log.set_policy("default", {"strategy": "summary", "keep_recent": 2, "fold_at": 4})
            assert await asyncio.gather(*(talk(log, str(n)) for n in range(30))) == [chat(4)] * 30
            await log.catch_up()
            assert (await log.conversation("shared").info()).messages == 60
            assert "Summary" in contents(await log.conversation("0").preview())[0]
        await engine.dispose()

    asyncio.run(main())


def test_a_cancelled_write_leaves_the_pool_usable(database_url):
    async def main():
        async with foldlog.connect_async(database_url) as log:
            ticket = log.conversation("t")
            await ticket.append(user("First."))
            with psycopg.connect(database_url) as blocker:
                blocker.execute("SELECT FROM foldlog.conversations FOR UPDATE")
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(ticket.append(user("Blocked."), key="k"), 0.2)
            await ticket.append(user("Blocked."), key="k")
            assert [message["content"] async for message in ticket.messages()] == ["First.", "Blocked."]

    asyncio.run(main())
