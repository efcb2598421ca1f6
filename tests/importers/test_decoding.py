import os
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldlog.files import open_text
from foldlog.store.errors import InvalidInput

TEXT = "ticket,text\n1,The café charged me £5 – it’s wrong\n"


def read(path, encoding=None):
    with open_text(path, encoding) as file:
        return file.read()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_saved_by_windows_reads_as_a_clean_one(tmp_path, encoding, newline):
    (path := tmp_path / "file").write_bytes(TEXT.replace("\n", newline).encode(encoding))
    assert read(path) == TEXT


@given(st.text(st.characters(codec="utf-8", exclude_characters="\r\ufeff")))
def test_valid_utf8_is_never_taken_for_something_else(tmp_path, text):
    (path := tmp_path / "file").write_bytes(f"€5 {text}".encode())
    assert read(path) == f"€5 {text}"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("x " * 100_000 + TEXT, "cp1252"), ("x" * 65_535 + "é and on", "utf-8"), ("注文" * 50_000, "utf-8")],
    ids=["late accent", "character across the sample's end", "no ASCII at all"],
)
def test_a_long_file_is_judged_by_whole_characters_that_tell(tmp_path, text, encoding):
    (path := tmp_path / "file").write_bytes(text.encode(encoding))
    assert read(path) == text


def test_another_code_page_must_be_named(tmp_path):
    text = "ticket,text\n1,Где мой заказ? Я жду уже неделю\n"
    (path := tmp_path / "file").write_bytes(text.encode("cp1251"))
    with pytest.raises(InvalidInput, match="--encoding"):
        read(path)
    assert read(path, "cp1251") == text


@pytest.mark.parametrize(
    ("encoding", "cause"), [("utf-8", "not utf-8 text"), ("klingon", "no text encoding")]
)
def test_a_wrong_encoding_is_named(tmp_path, encoding, cause):
    (path := tmp_path / "file").write_bytes(TEXT.encode("cp1252"))
    with pytest.raises(InvalidInput, match=cause):
        read(path, encoding)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InvalidInput, match=r"absent\.csv: No such file"):
        read(tmp_path / "absent.csv")


def test_a_pipe_reads_like_a_file(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    threading.Thread(target=path.write_bytes, args=[TEXT.encode("utf-16")]).start()
    assert read(path) == TEXT
