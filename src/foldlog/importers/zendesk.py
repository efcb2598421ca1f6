"""Zendesk: the full JSON export, and the API's tickets, comments, audits and ticket events."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from pydantic import AliasChoices, AliasPath, Field

from foldlog.importers.bodies import compose
from foldlog.importers.entries import Entry, Options, Report, qualified, whole
from foldlog.importers.jsonstream import Record
from foldlog.importers.shapes import Id, Moment, Person, Shape
from foldlog.store.errors import InvalidInput
from foldlog.store.messages import Json

_COMMENTS = {"Comment", "VoiceComment", "TpeVoiceComment", "FacebookComment"}
# Their bodies are a trigger's template, not something that a person wrote.
_TEMPLATES = re.compile(r"Notification|^(?:Cc|External|OrganizationActivity)$")
_URL = re.compile(r"https://([\w-]+)\.zendesk\.com/(?:api/v2/tickets/(\d+))?")
_CHANNEL = AliasChoices(AliasPath("via", "channel"))


class _User(Person):
    role: str | None = None


class _Attachment(Shape):
    file_name: str | None = Field(None, validation_alias=AliasChoices("file_name", "name"))


class _Event(Shape):
    """A comment, or anything else that an audit lists."""

    id: Id
    type: str | None = Field(None, validation_alias=AliasChoices("event_type", "type"))
    public: bool | None = None
    author_id: Id | None = None
    author: _User | None = None
    created_at: Moment | None = None
    body: str | None = None
    plain_body: str | None = None
    html_body: str | None = None
    attachments: list[_Attachment] | None = None
    channel: str | None = Field(None, validation_alias=_CHANNEL)
    ticket_id: Id | None = None
    comment_id: Id | None = None
    field_name: str | None = None
    value: Any = None


class _Audit(Shape):
    ticket_id: Id
    events: list[_Event] = Field(validation_alias=AliasChoices("events", "child_events"))
    author_id: Id | None = Field(None, validation_alias=AliasChoices("author_id", "updater_id"))
    created_at: Moment | None = Field(None, validation_alias=AliasChoices("created_at", "timestamp"))
    channel: str | None = Field(None, validation_alias=_CHANNEL)


class _Ticket(Shape):
    id: Id
    url: str | None = None
    subject: str | None = None
    channel: str | None = Field(None, validation_alias=_CHANNEL)
    requester_id: Id | None = None
    requester: _User | None = None
    submitter: _User | None = None
    assignee: _User | None = None
    collaborator: list[_User] | None = None
    users: list[_User] | None = None
    comments: list[_Event] | None = None


class _Page(Shape):
    ticket: _Ticket | None = None
    ticket_id: Id | None = None
    users: list[_User] | None = None
    next_page: str | None = None
    previous_page: str | None = None
    links: dict[str, str | None] | None = None


@dataclass(frozen=True)
class _Scope:
    """What is known of the ticket to which a comment belongs."""

    users: dict[str | None, _User]
    account: str | None = None
    ticket: str | None = None
    requester: str | None = None
    channel: str | None = None

    def within(self, ticket: _Ticket) -> "_Scope":
        people = [ticket.requester, ticket.submitter, ticket.assignee, *(ticket.collaborator or ())]
        known = {person.id: person for person in [*people, *(ticket.users or ())] if person}
        authors = [ticket.requester_id, *(comment.author_id for comment in ticket.comments or ())]
        url = _URL.match(ticket.url or "")
        return _Scope(
            known | {id: self.users[id] for id in authors if id in self.users},
            self.account or (url and url[1]),
            ticket.id,
            ticket.requester_id or (ticket.requester and ticket.requester.id) or None,
            ticket.channel,
        )


def recognises(data: Json) -> bool:
    marks = {"comments", "events", "child_events", "author_id", "requester_id", "requester", "html_body"}
    return not marks.isdisjoint(data)


def read(records: Iterable[Record], options: Options, report: Report) -> Iterator[Entry]:
    current: Json | None = None
    scope, subject = _Scope({}, options.account, options.ticket), None
    for data, page, place in records:
        if page is not current:
            current = page
            scope, subject = _scope(_Page.read(page or {}, place), options)
        if "events" in data or "child_events" in data:
            yield from _audit(_Audit.read(data, place), scope, place)
        elif "comments" in data or "description" in data or "requester_id" in data or "subject" in data:
            ticket = _Ticket.read(data, place)
            inner = scope.within(ticket)
            for index, comment in enumerate(ticket.comments or ()):
                yield _entry(comment, inner, place, None if index else ticket.subject)
            if ticket.comments is None:
                if "comments" not in (page or ()):
                    report.note("Zendesk lists tickets without their comments: export those too.")
                yield _entry(None, inner, place)
        else:
            comment = _Event.read(data, place)
            if not (comment.ticket_id or scope.ticket):
                if page is None:
                    raise InvalidInput(f"{place}: the comment names no ticket. Name it with --ticket.")
                report.note("Comments that name no ticket are filed under the first one's id: see --ticket.")
                scope = replace(scope, ticket=f"comment-{comment.id}")
            yield _entry(comment, replace(scope, ticket=comment.ticket_id or scope.ticket), place, subject)
            subject = None


def _scope(page: _Page, options: Options) -> tuple[_Scope, str | None]:
    links = [page.next_page, page.previous_page, *(page.links or {}).values()]
    url = next((match for link in links if (match := _URL.match(link or ""))), None)
    users = {user.id: user for user in page.users or ()}
    ticket = options.ticket or page.ticket_id or (url and url[2])
    scope = _Scope(users, options.account or (url and url[1]), ticket)
    if page.ticket is None:
        return scope, None
    inner = scope.within(page.ticket)
    return replace(inner, users=inner.users | users), page.ticket.subject


def _audit(audit: _Audit, scope: _Scope, place: str) -> Iterator[Entry]:
    created = (event for event in audit.events if event.type == "Create")
    requester = next(
        (whole(str(event.value)) for event in created if event.field_name == "requester_id"), None
    )
    scope = replace(scope, ticket=audit.ticket_id, requester=scope.requester or requester)
    for event in audit.events:
        event.author_id = event.author_id or audit.author_id
        event.created_at = event.created_at or audit.created_at
        event.channel = event.channel or audit.channel
        if event.type == "CommentPrivacyChange" and not event.public:
            yield _entry(None, scope, place)._replace(key=f"zendesk:{event.comment_id}", audience="internal")
        else:
            yield _entry(None if _TEMPLATES.search(event.type or "") else event, scope, place)


def _entry(event: _Event | None, scope: _Scope, place: str, subject: str | None = None) -> Entry:
    entry = Entry(
        qualified("zendesk", scope.account, scope.ticket or ""),
        None,
        channel=scope.channel,
        customer=scope.requester and qualified("zendesk", scope.account, scope.requester),
        certain=scope.account is not None,
        place=place,
    )
    if event is None:
        return entry
    author = event.author or scope.users.get(event.author_id) or _User(id=event.author_id)
    party = author.id and qualified("zendesk", scope.account, author.id)
    role = None
    if author.id and author.id == scope.requester:
        role = "user"
    elif author.role:
        role = "user" if author.role == "end-user" else "assistant"
    kind = event.type or "Comment"
    message = compose(
        role,
        event.html_body or event.body or event.plain_body,
        {"desk": "zendesk", "id": event.id, "type": kind, "author": author.details, "via": event.channel},
        html=bool(event.html_body),
        mail="email" in (event.channel, scope.channel),
        subject=subject,
        attachments=[attachment.file_name or "file" for attachment in event.attachments or ()],
    )
    return entry._replace(
        message=message,
        audience="customer" if kind in _COMMENTS and event.public else "internal",
        key=f"zendesk:{event.id}",
        actor=(author.handle if role == "assistant" else None) or party,
        party=party,
        at=event.created_at,
        channel=scope.channel or (event.channel if message else None),
    )
