"""The private PostgreSQL and worker that run when no database URL is set."""

from foldlog.embedded.lifecycle import Embedded, State, start, state, stop

__all__ = ["Embedded", "State", "start", "state", "stop"]
