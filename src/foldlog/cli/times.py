"""Times as they are typed on the command line."""

from datetime import UTC, datetime, time

from foldlog.store.errors import InvalidInput


def moment(text: str | None, time_of_day: time, *, or_seq: bool = False) -> datetime | None:
    """A time in ISO 8601, local unless it names a zone. A bare date takes `time_of_day`.

    `or_seq` tells the error that a seq would have done too.
    """
    if text is None:
        return None
    try:
        parsed = datetime.fromisoformat(text)
        return (datetime.combine(parsed, time_of_day) if len(text) <= 10 else parsed).astimezone(UTC)
    except (ValueError, OverflowError):
        wanted = "seq or time. Write 12," if or_seq else "time. Write"
        raise InvalidInput(f"{text!r} is no {wanted} 2026-04-03 or 2026-04-03T14:30.") from None
