"""How long the command and the import take to start, against the libraries that they stand on."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial

from benchmarks.bench import FOLDLOG, Bench
from benchmarks.report import Target, at_most, ms, table
from benchmarks.timing import medians

HELP, TYPER, LIBRARIES = "foldlog --help", "import typer", "import sqlalchemy, psycopg, pydantic"
BASELINES = {HELP: TYPER, "import foldlog": LIBRARIES, "from foldlog import connect": LIBRARIES}


def start(line: str) -> None:
    command = [FOLDLOG, "--help"] if line == HELP else [sys.executable, "-c", line]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def run(bench: Bench) -> Iterator[Target]:
    lines = list(dict.fromkeys(line for pair in BASELINES.items() for line in pair))
    seconds = dict(
        zip(lines, medians(bench.pick(7, 1), *(partial(start, line) for line in lines)), strict=True)
    )
    table(
        "A whole process.", ["Runs", "Median, ms"], ([f"`{line}`", ms(one)] for line, one in seconds.items())
    )
    for line, baseline in BASELINES.items():
        yield at_most(f"`{line}` against `{baseline}`", seconds[line] / seconds[baseline], 1.5)
