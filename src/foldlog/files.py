"""The one place that opens users' files."""

import io
import math
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path
from typing import IO

from foldlog.store.errors import InvalidInput

AnyPath = str | PathLike[str]

# What Windows and spreadsheets write. Other code pages can't be told from these on a few words.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_GARBLED = 0.2
_SAMPLE = 64 * 1024


@contextmanager
def open_bytes(path: AnyPath) -> Iterator[IO[bytes]]:
    """Open a file that can be read more than once; a pipe is spooled to disk for that."""
    with ExitStack() as stack:
        try:
            file: IO[bytes] = stack.enter_context(Path(path).open("rb"))
        except OSError as error:
            raise InvalidInput(f"Can't read {path}: {error.strerror}. Check the path.") from None
        if not file.seekable():
            pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(pipe, file)
            file.seek(0)
        yield file


@contextmanager
def open_text(path: AnyPath, encoding: str | None = None) -> Iterator[IO[str]]:
    """Open a text file, with no byte-order mark and with `\\n` for every kind of line end."""
    with open_bytes(path) as file, decoded(file, path, encoding) as text:
        yield text


@contextmanager
def decoded(file: IO[bytes], path: AnyPath, encoding: str | None = None) -> Iterator[IO[str]]:
    """The text of an open file, from its start. The file stays open."""
    encoding = encoding or _encoding(file, path)
    file.seek(0)
    try:
        text = io.TextIOWrapper(file, encoding)
    except LookupError:
        raise InvalidInput(f"{encoding!r} is no text encoding. Try utf-8, utf-16 or cp1252.") from None
    try:
        if text.read(1) != "\ufeff":
            text.seek(0)
        yield text
    except UnicodeError:
        raise InvalidInput(f"{path} is not {encoding} text. Name its encoding with --encoding.") from None
    finally:
        text.detach()


def _encoding(file: IO[bytes], path: AnyPath) -> str:
    from charset_normalizer import from_bytes

    file.seek(0)
    sample = file.read(_SAMPLE)
    # Plain ASCII says nothing about the encoding, and half a character says something false.
    while sample.isascii() and (more := file.read(_SAMPLE)):
        sample = more
    while sample[-1:] >= b"\x80" and (more := file.read(len(sample))):
        sample += more
    matches = from_bytes(sample, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False)
    # The library's own ranking would read some valid UTF-8 as Windows-1252.
    for match in sorted(matches, key=lambda match: match.encoding == "cp1252"):
        if match.encoding != "cp1252" or match.chaos < _GARBLED:
            return match.encoding
    raise InvalidInput(
        f"{path} is not UTF-8, UTF-16 or Windows-1252 text. Name its encoding with --encoding."
    )
