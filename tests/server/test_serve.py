"""`foldlog serve` as a user runs it."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from foldlog.server import keys
from foldlog.server.run import listen

MANUAL = Path(__file__).parents[2] / "docs" / "service.md"


@contextmanager
def serve(*arguments, **environment):
    """Gives the process, and what it printed by each line's first word."""
    command = [sys.executable, "-m", "foldlog", "serve", "--port", "0", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | environment, **pipes) as process:
        try:
            lines = [process.stdout.readline().split() for _ in range(3 if "--demo" in arguments else 2)]
            assert all(lines), process.stderr.read()
            yield process, dict(lines)
        finally:
            process.terminate()


def client(printed, token):
    url, headers = printed["API"].removesuffix("/docs"), {"Authorization": f"Bearer {token}"}
    return httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False, follow_redirects=True)


def test_the_manuals_walk_through_runs_and_prints_what_it_shows(server, database_url):
    blocks = re.findall(r"^```(sh|json)\n(.*?)^```", MANUAL.read_text(), re.DOTALL | re.MULTILINE)
    script = "".join(code for kind, code in blocks if kind == "sh").replace(
        "http://127.0.0.1:8000", server.url
    )
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"FOLDLOG_DATABASE_URL": database_url, "PATH": path, "no_proxy": "*"}
    run = subprocess.run(["sh", "-ec", script], env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    printed = [json.loads(line) for line in run.stdout.splitlines() if line.startswith("{")]
    assert printed[1:3] == [json.loads(code) for kind, code in blocks if kind == "json"]
    # The messages, the search, the explanation, the feed and the export each show the reply.
    assert sum("I have refunded one charge." in line for line in run.stdout.splitlines()) == 5


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_it_cleanly_with_a_feed_open(ending, log, database_url):
    token = keys.create(log, "test", ["read"])[1]
    settings = {"FOLDLOG_DATABASE_URL": database_url, "FOLDLOG_ALLOWED_HOSTS": "a.example, b.example"}
    with serve(**settings) as (process, printed), client(printed, token) as api:
        assert api.get("/v1/tickets?customer=zebracorn", headers={"Host": "b.example"}).is_success
        with api.stream("GET", "/v1/feed") as feed:
            process.send_signal(ending)
            assert feed.read().startswith(b"id: ")  # A stream that was cut off would raise.
        logged = process.communicate(timeout=60)[1]
    assert process.returncode == 0
    assert "GET /v1/tickets 200" in logged and not re.search("zebracorn|Traceback|ERROR", logged)


def test_the_demo_has_a_store_of_its_own_and_a_link_that_signs_in(log, database_url, postgres):
    settings = {"FOLDLOG_DATABASE_URL": database_url, "FOLDLOG_POSTGRES_BIN": str(postgres.programs)}
    with serve("--demo", **settings) as (process, printed), client(printed, printed["Key"]) as api:
        tickets = api.get("/v1/tickets").json()["items"]
        assert len(tickets) > 5 and api.get(printed["Console"]).is_success
    assert (process.returncode, list(log.tickets()), keys.listed(log)) == (0, [], [])


def test_a_port_in_use_is_one_clear_error(cli):
    with listen("127.0.0.1", 0) as taken:
        result = cli("serve", "--port", taken.getsockname()[1])
    assert result.code == 1 and "Choose another `--port`" in result.err
