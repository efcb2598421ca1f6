"""The embedded store on a small file system of the test's own, which then fills up."""

import errno
import os
import subprocess
from contextlib import suppress

import psycopg
import pytest

import foldlog
from foldlog import embedded
from foldlog.store.errors import Unavailable
from tests.waiting import eventually


@pytest.fixture
def disk(home):
    home.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=128m,mode=711", "tmpfs", home]
    if os.geteuid() or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("a tmpfs can't be mounted here")
    yield home
    embedded.stop(home)
    subprocess.run(["umount", "--lazy", home], check=True)


def fill(disk):
    with pytest.raises(OSError) as full, (disk / "ballast").open("ab", buffering=0) as ballast:
        while True:
            ballast.write(bytes(2**20))
    assert full.value.errno == errno.ENOSPC


def message(number):
    return {"role": "user", "content": f"Message {number}: {os.urandom(600).hex()}"}


def append_until_refused(ticket, acknowledged):
    for number in range(len(acknowledged), 1000):
        attempt = message(number)
        try:
            ticket.append(attempt, key=str(number))
        except Unavailable as error:
            return attempt, str(error)
        acknowledged.append(attempt)
    pytest.fail("the full disk took every append")


def repeat(ticket, attempt, acknowledged):
    def stored():
        with suppress(Unavailable):
            return ticket.append(attempt, key=str(len(acknowledged)))

    eventually(stored)
    acknowledged.append(attempt)


def test_a_full_disk_refuses_clearly_loses_nothing_and_recovers_once_there_is_room(disk):
    with foldlog.connect() as log:
        ticket, acknowledged = log.conversation("t"), []
        repeat(ticket, message(0), acknowledged)

        fill(disk)  # A table can't grow. The server goes on, and can be read.
        refused, error = append_until_refused(ticket, acknowledged)
        assert "No space left on device" in error and "Message" not in error
        assert list(ticket.messages()) == acknowledged
        (disk / "ballast").unlink()
        repeat(ticket, refused, acknowledged)

        fill(disk)  # Nor can the write-ahead log, at which the server stops.
        with (
            pytest.raises(psycopg.OperationalError),
            psycopg.connect(embedded.state().url, autocommit=True) as conn,
        ):
            for _ in range(20):
                conn.execute("SELECT pg_logical_emit_message(true, 'filler', repeat('x', 4000000))")
        eventually(lambda: (disk / "postgres/data/postmaster.pid").exists() is False)
        refused, _ = append_until_refused(ticket, acknowledged)
        with pytest.raises(Unavailable, match=r"disk .* is full"):
            foldlog.connect()
        (disk / "ballast").unlink()
        repeat(ticket, refused, acknowledged)

        assert list(ticket.messages()) == acknowledged
        assert log.verify().ok
