"""Bringing a history in: transcripts, help desks' exports, CSV and mail."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Unpack

from foldlog.files import AnyPath
from foldlog.importers.entries import Keywords, Options, Report
from foldlog.store.errors import FoldlogError

if TYPE_CHECKING:
    from foldlog.client.log import Log

__all__ = ["Report", "import_file"]


def import_file(
    log: "Log",
    *paths: AnyPath,
    dry_run: bool = False,
    paid: bool = False,
    progress: Callable[[Report], None] | None = None,
    on_refusal: Callable[[FoldlogError], None] | None = None,
    **options: Unpack[Keywords],
) -> Report:
    """Add to the log whatever these files, or folders of them, hold that it lacks.

    `paid` lets workers summarise the tickets with the policy's model. `progress` is called now and then
    with the report so far. `on_refusal` is given the error of each ticket that can't be stored, and the
    import goes on; without it the first is raised, and the tickets before it stay.
    """
    from foldlog.importers.run import run_import

    return run_import(
        log,
        paths,
        Options(**options),
        dry_run=dry_run,
        paid=paid,
        progress=progress,
        on_refusal=on_refusal,
    )
