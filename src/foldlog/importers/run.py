"""An import from start to end."""

import marshal
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from typing import get_args

from foldlog.client.log import Log
from foldlog.files import AnyPath
from foldlog.importers.entries import DateOrder, FileFormat, Options, Report, Ticket
from foldlog.importers.loader import Loader
from foldlog.importers.planning import Planner
from foldlog.importers.sources import Sources
from foldlog.store.errors import FoldlogError, InvalidInput, Unavailable
from foldlog.store.names import check_name

BATCH_MESSAGES = 2000
_BATCH_BYTES = 4 * 1024 * 1024


def run_import(
    log: Log,
    paths: Sequence[AnyPath],
    options: Options,
    *,
    dry_run: bool = False,
    paid: bool = False,
    progress: Callable[[Report], None] | None = None,
    on_refusal: Callable[[FoldlogError], None] | None = None,
) -> Report:
    _check(options)
    tickets, report = log._tickets, Report(dry_run)

    def tick() -> None:
        if progress:
            progress(report)

    def refuse(error: FoldlogError) -> None:
        if on_refusal is None:
            raise error
        report.refused += 1
        on_refusal(error)

    sources = Sources(options, report, tick, refuse)
    planner = Planner(tickets.tenant, options.channel, tickets.filter, sources.sides, report)
    loader = Loader(tickets.db, planner, paid, refuse)
    try:
        with closing(loader), closing(sources.tickets(paths)) as found:
            try:
                for batch in _batches(found):
                    loader.load(batch)
                    tick()
            finally:
                loader.finish()
    except sqlite3.OperationalError as error:
        raise Unavailable(
            f"Can't sort the export on disk: {error}. Point TMPDIR at a folder with room."
        ) from None
    for path in sources.archives:
        restored = log.restore(path, dry_run=dry_run, encoding=options.encoding)
        report.tickets += restored.tickets
        if restored.repeated:
            report.known += restored.events
        else:
            report.new_tickets += restored.tickets
            report.added += restored.events
    if report.added and not dry_run:
        tickets.on_due()
    return report


def _check(options: Options) -> None:
    for field, allowed in (("format", get_args(FileFormat)), ("dates", get_args(DateOrder))):
        if (value := getattr(options, field)) not in (None, *allowed):
            raise InvalidInput(f"Unknown {field} {value!r}. Use one of: {', '.join(allowed)}.", field)
    for field in ("channel", "account", "ticket"):
        if (value := getattr(options, field)) is not None:
            check_name(value, field)


def _batches(tickets: Iterable[Ticket]) -> Iterator[list[Ticket]]:
    """Whole tickets, none twice in a batch. Those that come before a bad line are still handed on."""
    batch: dict[str, Ticket] = {}
    messages = size = 0
    try:
        for ticket in tickets:
            if ticket.id in batch or messages >= BATCH_MESSAGES or size >= _BATCH_BYTES:
                yield list(batch.values())
                batch, messages, size = {}, 0, 0
            batch[ticket.id] = ticket
            messages += len(ticket.entries)
            size += len(marshal.dumps([entry.message for entry in ticket.entries]))
    except InvalidInput:
        if batch:
            yield list(batch.values())
        raise
    if batch:
        yield list(batch.values())
