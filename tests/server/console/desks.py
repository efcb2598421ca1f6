"""A tenant to look at, and text that would do harm if a page took it for markup."""

from lxml import html

from foldlog.server.console.rendering import url
from tests.talk import agent, user

# The address is a closed port on loopback, and the browser's requests to it are stopped before they leave.
IMAGE = "http://127.0.0.1:9/pixel.png"
MARKUP = f"\"'></textarea></title><script>alert(1)</script><img class=planted src={IMAGE}>{{{{7*7}}}}"
NAME = f"../{MARKUP}\u202e&id=#?"
SHOWN_NAME = NAME.replace("\u202e", "⟨U+202E⟩")
TEXT = f"{MARKUP} nul\0 half\ud800 flip\u202e"
SHOWN_TEXT = f"{MARKUP} nul⟨U+0000⟩ half⟨U+D800⟩ flip⟨U+202E⟩"


class Desk:
    def __init__(self, site, tenant):
        self.site, self.tenant, self.log = site, tenant, site.service.tenant(tenant).log

    def key(self, *scopes):
        return self.site.key(*scopes, tenant=self.tenant)

    def browse(self, *scopes, key=None):
        """An HTTP client with a session. `.submit(path, **fields)` posts a form as one of its pages would."""
        client = self.site.client_with()
        assert client.post(url("sign-in"), data={"key": key or self.key(*scopes)}).status_code == 303
        client.form_token = read(client.get(url("nowhere"))).xpath("//input[@name='form_token']/@value")[0]
        client.submit = lambda path, /, **fields: client.post(
            url(path), data={"form_token": client.form_token, **fields}
        )
        return client

    def talk(self, id, turns, **options):
        ticket = self.log.conversation(id, **options)
        for number in range(turns):
            prompt = ticket.prompt(user(f"Question {number}: where is the parcel with the blue lamp today?"))
            ticket.append(
                agent(f"Answer {number}: it has left the depot and is on its way."), reply_to=prompt
            )
        return ticket

    def hostile_ticket(self):
        """Returns the seq of its last reply."""
        log = self.log.acting_as(NAME)
        log.set_policy(NAME, {"strategy": "trim", "budget": 100_000, "system": TEXT}, note=MARKUP)
        ticket = log.conversation(NAME, channel=NAME, customer=NAME)
        picture = {"type": "image_url", "image_url": {"url": IMAGE}}
        ticket.append({"role": "user", "content": [{"type": "text", "text": f"parcel {TEXT}"}, picture]})
        call = {"id": "c1", "type": "function", "function": {"name": MARKUP, "arguments": TEXT}}
        ticket.append(
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c1", "content": TEXT},
        )
        ticket.pin(TEXT)
        ticket.attach(NAME, TEXT)
        ticket.set_attributes({NAME: TEXT})
        ticket.record(NAME, {TEXT: TEXT})
        ticket.retract(ticket.append(user(TEXT)).seq, reason=TEXT)
        return ticket.append(agent(TEXT), reply_to=ticket.prompt(user(f"![x]({IMAGE})"))).seq

    def reads(self):
        return [entry.data["what"] for entry in self.log.journal(kinds=["read"])]


def read(response):
    return html.fromstring(response.text)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).click()
