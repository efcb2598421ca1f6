"""Routes that take a key. One is checked, with its scopes, before anything else of the request is read."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import APIRouter, Depends, Request, Response
from fastapi.routing import APIRoute
from starlette.concurrency import run_in_threadpool
from starlette.convertors import StringConvertor, register_url_convertor

from foldlog.server import bodies
from foldlog.server.access import Access
from foldlog.server.keys import Key
from foldlog.server.problems import Problem
from foldlog.server.service import address_of, service_of

SCHEME = "key"


class _Name(StringConvertor):
    """`{ticket:name}` is one segment of a path that `Guards` has left escaped."""

    def convert(self, value: str) -> str:
        return unquote(value, errors="surrogateescape")


register_url_convertor("name", _Name())


class JsonRequest(Request):
    async def json(self) -> Any:
        return bodies.parse(await self.body())


class KeyedRoute(APIRoute):
    """It enforces the scopes that its OpenAPI entry states, so the two can't differ."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        scopes = (self.openapi_extra or {})["security"][0][SCHEME]
        known = {parameter.alias for parameter in self.dependant.query_params}

        async def guarded(given: Request) -> Response:
            request, service = JsonRequest(given.scope, given.receive), service_of(given)
            key = request.scope["key"] = await _authenticate(request)
            service.rate.admit(key.id)
            access = request.scope["access"] = service.access(key.tenant, key.actor, key.scopes)
            access.require(*scopes)
            # A misspelt filter would widen a search or an export without a word.
            if unknown := request.query_params.keys() - known:
                raise Problem(
                    422, f"`{min(unknown)}` is unknown. Correct or remove it; see /docs.", min(unknown)
                )
            with service.seats.taken(key.id):
                if self.body_field and await request.body() and not _is_json(request):
                    raise Problem(415, "Send the body with `Content-Type: application/json`.", "Content-Type")
                return await handle(request)

        return guarded


def keyed_router(tag: str, prefix: str = "/v1") -> APIRouter:
    return APIRouter(prefix=prefix, tags=[tag], route_class=KeyedRoute)


def open_router(tag: str) -> APIRouter:
    """For the few routes that take no key."""
    return APIRouter(tags=[tag])


def needs(*scopes: str) -> dict[str, Any]:
    """Keywords for a route's decorator."""
    return {"openapi_extra": {"security": [{SCHEME: list(scopes)}]}}


def key_of(request: Request) -> Key:
    key: Key = request.scope["key"]
    return key


async def _authenticate(request: Request) -> Key:
    service = service_of(request)
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    token = token.strip() if scheme.lower() == "bearer" else ""
    if key := service.keyring.remembered(token) or await run_in_threadpool(service.keyring.by_token, token):
        return key
    service.strangers.admit(address_of(request))
    fault = "The key is unknown or revoked" if token else "Send a key, as `Authorization: Bearer KEY`"
    raise Problem(401, f"{fault}. `foldlog keys create` makes one.", headers={"WWW-Authenticate": "Bearer"})


def _is_json(request: Request) -> bool:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower() == "application/json"


async def _caller(request: Request) -> Access:
    access: Access = request.scope["access"]
    return access


Caller = Annotated[Access, Depends(_caller)]
