"""Gathers the commands, runs one, and turns its failure into a line and an exit status."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Annotated, NoReturn

import typer
from typer.core import TyperGroup

from foldlog.cli import output, session
from foldlog.store.errors import FoldlogError

# The order of the help page. Commands that are not named follow, by module.
_FIRST = ("demo", "import", "list", "history", "preview", "policy", "compare", "serve", "worker", "status")
_BROKEN_PIPE = 141  # As a shell reports a program that SIGPIPE ended.


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    sys.exit(run(sys.argv[1:]))


def run(arguments: Sequence[str]) -> int:
    """Run a command line, and return its exit status."""
    session.options.reset()
    try:
        try:
            _program().main(list(arguments) or ["--help"], prog_name="foldlog")
        finally:
            sys.stdout.flush()
    except SystemExit as ended:
        if not isinstance(ended.__context__, BrokenPipeError):
            return ended.code if isinstance(ended.code, int) else int(ended.code is not None)
        return _drop_output()
    except BrokenPipeError:
        return _drop_output()
    except KeyboardInterrupt:
        return 130
    except (FoldlogError, OSError) as error:
        output.note("Error: " + " ".join(str(error).splitlines()))
        return 1
    return 0


def _drop_output() -> int:
    # Python flushes stdout once more as it exits, and would complain.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.__stdout__.fileno() if sys.__stdout__ else 1)
    return _BROKEN_PIPE


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        output.line(f"foldlog {version('foldlog')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version and exit.", callback=_version, is_eager=True)
    ] = False,
) -> None:
    """Keep every word of a support conversation, and send a bounded prompt."""


def _program() -> TyperGroup:
    # Rich's help pages take longer to draw than all the rest takes to start.
    app = typer.Typer(
        callback=_root,
        rich_markup_mode=None,
        add_completion=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for path in sorted(Path(__file__).parent.glob("[!_]*.py")):
        if commands := getattr(import_module(f"{__package__}.{path.stem}"), "app", None):
            app.add_typer(commands)
    program = typer.main.get_group(app)
    program.commands = {name: program.commands[name] for name in _FIRST if name in program.commands} | dict(
        program.commands
    )
    session.add_options(program)
    return program
