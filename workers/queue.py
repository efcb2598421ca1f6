"""The queue of due work. The table `foldlog.jobs` is the truth; the broker only wakes workers."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Job:
    """A job that this process holds. Its handler may run twice, so it commits by compare-and-set."""

    conversation: int
    kind: str
    target: str
    tenant: str
    priority: int = 0
    paid: bool = True
    serial: int = 1
    attempts: int = 0


class Retry(Exception):
    """Raised by a handler to be run again, no sooner than `after` seconds from now.

    `reason` is stored and logged, so it holds no message text. `throttled` says that a provider asked
    for less traffic: all workers slow down, and the job keeps its attempts.
    """

    def __init__(self, after: float | None = None, reason: str = "", throttled: bool = False) -> None:
        super().__init__(reason)
        self.after = after
        self.reason = reason
        self.throttled = throttled
