"""The private PostgreSQL and worker that run when no database URL is set."""

from pathlib import Path

from foldlog.embedded.postgres import Postgres


def stop(home: Path) -> bool:
    return Postgres(home).stop()
