import os
import stat
import sys
from pathlib import Path

import pytest

from foldlog import embedded
from foldlog.embedded import binaries
from foldlog.embedded.home import default_folder
from foldlog.embedded.postgres import Postgres
from foldlog.store.errors import InvalidInput, Unavailable

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root runs the server under another account")


def programs(folder, version):
    folder.mkdir(parents=True)
    for name in ("postgres", "initdb"):
        (folder / name).write_text(f"#!/bin/sh\necho '{name} (PostgreSQL) {version}'\n")
        (folder / name).chmod(0o755)
    return folder


@pytest.fixture
def installed(monkeypatch, tmp_path):
    """A machine whose only PostgreSQL is what the test puts in the returned folder."""
    monkeypatch.delenv("FOLDLOG_POSTGRES_BIN", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(binaries, "_USUAL_PLACES", [f"{tmp_path.relative_to('/')}/*/bin"])
    monkeypatch.setitem(sys.modules, "rattler", None)
    return tmp_path


def test_a_data_folder_is_opened_by_the_major_version_that_made_it(installed):
    _, made, newest = (programs(installed / name / "bin", f"{name}.2") for name in ("14", "15", "18"))
    assert binaries.find(installed / "none") == newest
    assert binaries.find(installed / "none", 15) == made
    with pytest.raises(Unavailable, match="needs PostgreSQL 16,"):
        binaries.find(installed / "none", 16)


def test_with_no_usable_server_the_error_names_the_extra(installed):
    programs(installed / "14" / "bin", "14.9")
    with pytest.raises(Unavailable, match=r"15 or later.*`embedded` extra"):
        binaries.find(installed / "none")


def test_a_wrong_folder_of_programs_is_not_passed_over(home, monkeypatch):
    monkeypatch.setenv("FOLDLOG_POSTGRES_BIN", str(home))
    with pytest.raises(Unavailable, match="FOLDLOG_POSTGRES_BIN"):
        embedded.start()
    assert embedded.state().supervisor_pid is None


def test_a_home_that_is_a_file_is_a_clear_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(Unavailable, match="Set FOLDLOG_HOME"):
        embedded.start(tmp_path / "file")


@pytest.mark.parametrize("name", ["FOLDLOG_IDLE_SECONDS", "FOLDLOG_BROKER_URL"])
def test_a_bad_setting_is_named(home, monkeypatch, name):
    with monkeypatch.context() as patch, pytest.raises(InvalidInput, match=name):
        patch.setenv(name, "soon")
        embedded.start()


def test_looking_and_stopping_create_nothing(home):
    assert not embedded.state().created
    assert not embedded.stop()
    assert not home.exists()


def test_a_socket_folder_that_others_can_enter_is_refused(home):
    (home / "postgres").mkdir(parents=True)
    (home / "postgres").chmod(0o755)
    with pytest.raises(Unavailable, match="Other users could reach"):
        Postgres(home).create()


@as_root
def test_a_private_folder_is_refused_and_keeps_its_mode(home):
    home.mkdir(mode=0o700)
    with pytest.raises(Unavailable, match=r"can't enter .* Set FOLDLOG_HOME"):
        embedded.start(home / "store")
    assert stat.S_IMODE(home.stat().st_mode) == 0o700
    assert not embedded.state(home / "store").created


def test_the_default_home_is_one_that_the_server_can_reach(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    assert default_folder() == Path("/var/lib/foldlog")
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)
    assert default_folder().is_relative_to(Path.home())
