"""Events as JSON Lines, or as CSV whose cells stay text in a spreadsheet."""

import csv
import io
import re
from collections.abc import Generator, Iterable, Iterator
from datetime import UTC, datetime
from typing import Literal

from foldlog.projections.search.content import content_of
from foldlog.store import payload
from foldlog.store.events import Event

Format = Literal["jsonl", "csv"]

COLUMNS = (
    *("ticket", "seq", "kind", "role", "audience", "channel", "customer", "actor"),
    *("recorded_at", "source_at", "erased", "text", "data"),
)
CHUNK_CHARS = 256 * 1024

# A spreadsheet would run the first kind as a formula. It would read the second as a number or a date,
# and so drop leading zeros or round a long id.
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|['\t\r\n]")
_VALUE = re.compile(r"(?!(?:0|[1-9]\d{0,10})\Z)\s*[\d.(][\d\s.,:/%eE+\-)]*\Z")
_UNPRINTABLE = re.compile("[\x00\ud800-\udfff]")
_FIELDS = [name for name in Event.model_fields if name != "data"]


def chunks(lines: Iterable[str]) -> Generator[str, None, None]:
    """Whole lines, joined so that a file or a socket gets few writes."""
    held, size = [], 0
    for line in lines:
        held.append(line)
        size += len(line)
        if size >= CHUNK_CHARS:
            yield "".join(held)
            held, size = [], 0
    if held:
        yield "".join(held)


def one_line(json: str) -> str:
    """Some readers take these for the end of a line."""
    if json.isascii():
        return json
    return json.replace("\u2028", "\\u2028").replace("\u2029", "\\u2029").replace("\x85", "\\u0085")


def as_jsonl(events: Iterable[Event]) -> Iterator[str]:
    for event in events:
        record = {name: getattr(event, name) for name in _FIELDS}
        record |= {"recorded_at": _time(event.recorded_at), "source_at": _time(event.source_at)}
        yield one_line(payload.dump(record | {"data": event.data})) + "\n"


def as_csv(events: Iterable[Event]) -> Iterator[str]:
    buffer = io.StringIO()
    # Every cell is quoted, as some spreadsheets also split on a semicolon or a tab.
    writer = csv.writer(buffer, quoting=csv.QUOTE_ALL)
    # Without the byte-order mark, Excel reads UTF-8 as the local code page.
    yield "\ufeff" + ",".join(COLUMNS) + "\r\n"
    for event in events:
        text = "" if event.erased else content_of(event.kind, event.data).text
        plain = event.erased or event.data == {"role": event.role, "content": text}
        writer.writerow(
            (
                *(_cell(event.ticket), event.seq, _cell(event.kind), event.role, event.audience),
                *map(_cell, (event.channel, event.customer, event.actor)),
                *(_time(event.recorded_at), _time(event.source_at), "true" if event.erased else "false"),
                *(_cell(text), None if plain else _cell(payload.dump(event.data))),
            )
        )
        yield buffer.getvalue()
        buffer.seek(0)
        buffer.truncate()


def _cell(text: str | None) -> str | None:
    if not text:
        return text
    text = _UNPRINTABLE.sub("\ufffd", text)
    return f"'{text}" if _FORMULA.match(text) or _VALUE.match(text) else text


def _time(time: datetime | None) -> str | None:
    return time and time.astimezone(UTC).isoformat()
