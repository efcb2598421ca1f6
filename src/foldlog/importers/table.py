"""A CSV with a message in each row, as a program or a spreadsheet saves it."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO, NamedTuple

from foldlog.importers import columns
from foldlog.importers.bodies import compose
from foldlog.importers.entries import Entry, Options, Report, located, whole
from foldlog.importers.markup import looks_like_html
from foldlog.importers.times import Clock
from foldlog.store.errors import InvalidInput
from foldlog.store.events import Audience
from foldlog.store.payload import MAX_BYTES

_DELIMITERS = ",;\t|"
_TITLE_LINES = 30
_LONGEST_HEADER = 64 * 1024
_ADDRESS = re.compile(r"(?<![^\s<])[^\s<>@]+@[^\s<>@]+")
_ROUNDED = re.compile(r"\d(?:[.,]\d+)?E\+\d\d")


class _Layout(NamedTuple):
    line: int
    delimiter: str
    header: list[str]
    fields: dict[str, int]


def read(file: IO[str], name: str, options: Options, report: Report) -> Iterator[Entry]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    layout = _layout(file, name, options)
    clock = Clock(options.timezone, options.dates, lambda: _times(file, name, layout))
    # An address that isn't the author's name too is kept with the other columns.
    taken = {at for field, at in layout.fields.items() if field != "address"}
    others = [(title, at) for at, title in enumerate(layout.header) if title and at not in taken]
    reader = _Reader(options, report, clock, columns.hiding([title for title, _ in others], options.columns))
    fields = layout.fields.items()
    for line, row in _rows(file, name, layout):
        cells = {field: row[at].strip() for field, at in fields}
        place = f"{name}, line {line}"
        try:
            yield reader.entry(cells, {title: row[at] for title, at in others if row[at]}, place)
        except InvalidInput as error:
            raise located(error, place) from None


def _layout(file: IO[str], name: str, options: Options) -> _Layout:
    """The header is the first line that names the columns, under whichever delimiter makes it do so."""
    best: _Layout | None = None
    for line in range(1, _TITLE_LINES + 1):
        text = file.readline(_LONGEST_HEADER)
        for delimiter in _DELIMITERS:
            header = [title.strip() for title in next(csv.reader([text], delimiter=delimiter), [])]
            layout = _Layout(line, delimiter, header, columns.locate(header, options.columns))
            if not columns.lacking(layout.fields, options.columns):
                return _unambiguous(layout, name)
            if len(layout.fields) > (len(best.fields) if best else 0):
                best = layout
    if best is None:
        raise InvalidInput(
            f"{name} is not JSON or mail, and has no CSV header that names a ticket, a role and a text. "
            "Name them, like --column ticket=Case --column role=Who --column text=Said, or pass --format."
        )
    field = columns.lacking(best.fields, options.columns)[0]
    raise InvalidInput(
        f"{name}, line {best.line}: no column holds the {field}. The header has: "
        f"{', '.join(title[:30] for title in best.header[:30])}. Name it with --column {field}=NAME.",
        field,
    )


def _unambiguous(layout: _Layout, name: str) -> _Layout:
    titles = [columns.plain(title) for title in layout.header]
    for at in layout.fields.values():
        if titles.count(titles[at]) > 1:
            raise InvalidInput(
                f"{name}, line {layout.line}: two columns are called {layout.header[at]!r}. Rename one."
            )
    return layout


def _rows(file: IO[str], name: str, layout: _Layout) -> Iterator[tuple[int, list[str]]]:
    file.seek(0)
    # Not the file's own iterator, which would disable `tell`.
    lines = islice(iter(file.readline, ""), layout.line, None)
    rows = csv.reader(lines, delimiter=layout.delimiter, skipinitialspace=True, strict=True)
    width, needed = len(layout.header), max(layout.fields["ticket"], layout.fields["text"]) + 1
    ticket = layout.fields["ticket"]
    line = layout.line + 1
    try:
        for row in rows:
            if len(row) > width and "".join(row[width:]).strip():
                raise csv.Error(f"{len(row)} cells under {width} headings")
            if "".join(row).strip():
                if len(row) < needed:
                    raise csv.Error(f"only {len(row)} of {width} cells")
                # Files that were joined repeat their header.
                if row[ticket].strip("\ufeff ") != layout.header[ticket]:
                    yield line, row + [""] * (width - len(row))
            line = layout.line + rows.line_num + 1
    except csv.Error as error:
        raise InvalidInput(
            f"{name}, line {line}: not a CSV row ({error}). Quote each text, and double its quotes."
        ) from None


def _times(file: IO[str], name: str, layout: _Layout) -> Iterator[str]:
    resume = file.tell()
    try:
        yield from (row[layout.fields["time"]].strip() for _, row in _rows(file, name, layout))
    finally:
        file.seek(resume)


class _Reader:
    def __init__(self, options: Options, report: Report, clock: Clock, hiding: dict[str, bool]) -> None:
        self._options, self._report, self._clock, self._hiding = options, report, clock, hiding

    def entry(self, cells: dict[str, str], others: dict[str, str], place: str) -> Entry:
        if not cells["ticket"]:
            raise InvalidInput("the row names no ticket. Fill it in, or remove the row.", "ticket")
        for field in ("ticket", "id", "customer"):
            cells[field] = whole(cells.get(field, ""))
            if "E+" in cells[field] and _ROUNDED.fullmatch(cells[field]):
                raise InvalidInput(
                    f"a spreadsheet has rounded an id to {cells[field]}. Export that column as text."
                )
        audience = _audience(cells)
        for title, flag in self._hiding.items():
            if columns.FLAGS.get(others.get(title, "").strip().lower()) is flag:
                audience = "internal"
        author, customer = cells.get("author") or None, cells.get("customer") or None
        role = self._role(cells.get("role") or author or "")
        if role is None and cells.get("role"):
            if not columns.NOTE.search(cells["role"]):
                self._report.note("Rows with a role that is not known here are kept as internal notes.")
            role, audience = "assistant", "internal"
        elif role and not cells.get("role"):
            author = None
        if kind := cells.get("type") and columns.plain(cells["type"]):
            # The direction wins, since some desks call their agents users.
            role = columns.SIDES.get(kind, role)
            if role != "user" and audience == "customer" and not columns.SHOWN_TYPE.fullmatch(kind):
                self._report.note(
                    "Rows of a type that is not known here are kept as internal notes. "
                    "If the column says something else, pass --column type=."
                )
                audience = "internal"
        if role is None and author is None:
            raise InvalidInput("the row has no role and no author. Fill one in, or remove the row.", "role")
        text, time, channel = cells["text"], cells.get("time"), cells.get("channel") or None
        if time and "hour" in cells:
            time = f"{time} {cells['hour']}".strip()
        return Entry(
            self._options.prefixed(cells["ticket"]),
            compose(
                role,
                text,
                {"columns": others},
                html=looks_like_html(text),
                mail=channel is not None and channel.lower() in ("email", "mail"),
                attachments=re.split(r"\s*[;\n]\s*", cells["attachments"])
                if cells.get("attachments")
                else (),
            ),
            audience,
            cells.get("id") or None,
            author,
            self._clock.read(time) if time else None,
            channel,
            customer,
            False,
            place,
            self._party(cells.get("address") or "", author or ""),
        )

    def _party(self, address: str, author: str) -> str | None:
        """An address is the same person's at any desk, and an id only at its own."""
        if mail := _ADDRESS.search(f"{address} {author}"):
            return mail[0].lower()
        return self._options.prefixed(whole(address)) if address and not _ROUNDED.fullmatch(address) else None

    def _role(self, word: str) -> str | None:
        return columns.ROLES.get(word) or columns.ROLES.get(columns.plain(word))


def _audience(cells: dict[str, str]) -> Audience:
    hidden = (
        ("private" in cells and _flag(cells, "private"))
        or ("public" in cells and not _flag(cells, "public"))
        or (cells.get("audience") and cells["audience"].lower() not in columns.SHOWN)
        or ("type" in cells and columns.NOTE.search(cells["type"]))
    )
    return "internal" if hidden else "customer"


def _flag(cells: dict[str, str], field: str) -> bool:
    word = cells[field].lower()
    if word in ("private", "internal", "public"):
        return (word == "public") == (field == "public")
    if word and word not in columns.FLAGS:
        raise InvalidInput(f"the {field} column holds {word[:20]!r}. Use true or false.", field)
    return columns.FLAGS.get(word, False)
