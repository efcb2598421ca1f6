"""The workers' queue."""

from fastapi import Response
from pydantic import BaseModel, Field

from foldlog.server.api.shapes import Body, Flag, Name, Page, whole
from foldlog.server.bodies import answer
from foldlog.server.routing import Caller, keyed_router, needs
from foldlog.workers.status import Failure, Status

router = keyed_router("Workers")


class Retry(Body):
    ticket: Name | None = Field(None, description="Default: all.")


class Rebuild(Retry):
    channel: Name | None = None
    paid: Flag = Field(False, description="Call a paid summariser for summaries that are missing.")


class Count(BaseModel):
    count: int


@router.get("/status", response_model=Status, **needs("read"))
def status(caller: Caller) -> Response:
    """How much work is due, running or failed, and whether a worker is alive."""
    return answer(caller.log.status())


@router.get("/failures", response_model=Page[Failure], **needs("admin"))
def failures(caller: Caller) -> Response:
    """The first 100 jobs whose last attempt failed, and why."""
    return whole(caller.log.failures())


@router.post("/failures/retry", response_model=Count, **needs("admin"))
def retry(caller: Caller, body: Retry) -> Response:
    """Make failed jobs due again, and count them."""
    return answer({"count": caller.log.retry(body.ticket)})


@router.post("/rebuilds", status_code=202, response_model=Count, **needs("admin"))
def rebuild(caller: Caller, body: Rebuild) -> Response:
    """Drop views, leave building them again to the workers, and count the tickets."""
    return answer({"count": caller.log.rebuild(**dict(body), wait=False)}, 202)


@router.post("/catch-up", response_model=Count, **needs("admin"))
def catch_up(caller: Caller) -> Response:
    """Do all due work now, in the server, and count the jobs."""
    return answer({"count": caller.log.catch_up()})
