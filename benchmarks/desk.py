"""A filled store, and each feature as it is used on it through Python, the CLI and HTTP."""

import itertools
import subprocess
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial

import psycopg

import foldlog
from benchmarks.api import Api
from benchmarks.bench import FOLDLOG, tidy
from benchmarks.dialogue import BUDGET, Dialogue

Task = Callable[[], object]
RARE, PAGE, SHORT = "zanzibar", 50, 10
LONG = "/v1/tickets/long"
EVENTS = "SELECT * FROM foldlog.events"
OF_LONG = f"{EVENTS} WHERE conversation = (SELECT id FROM foldlog.conversations WHERE name = 'long')"
ONE_PAGE = f"{OF_LONG} AND seq <= {PAGE}"


@dataclass
class Feature:
    """A task gives something true if it did its work. One that `grows` has ten times as much to do when large."""

    name: str
    python: Task
    http: Task
    cli: Task | None = None
    bare: Task | None = None
    grows: bool = False
    prepare: Task | None = None


def count(items: Iterable[object]) -> int:
    return sum(1 for _ in items)


class Desk:
    """One ticket of `size` messages, and as many again in short tickets, all under the default strategy."""

    def __init__(
        self, url: str, log: foldlog.Log, api: Api, conn: psycopg.Connection, dialogue: Dialogue, size: int
    ):
        self.url, self.log, self.api, self.conn, self.dialogue, self.size = (
            url,
            log,
            api,
            conn,
            dialogue,
            size,
        )
        self.long = log.conversation("long")
        self.numbers = itertools.count(1)
        self.target = ""
        self.huge = ""

    def fill(self) -> None:
        self.log.set_policy("default", {"budget": BUDGET})
        self.conn.execute("CREATE TABLE bare (id serial PRIMARY KEY, message text)")
        for number in range(self.size // SHORT):
            messages = self.dialogue.messages(SHORT)
            if number < 5:
                messages[0]["content"] += f" {RARE}"
            self.log.conversation(f"t-{number}", channel="many", customer=f"c-{number}").append(*messages)
        self.long.append(*self.dialogue.messages(self.size))
        self.log.catch_up()
        question, reply = self.dialogue.exchange()
        self.recorded = self.long.append(reply, reply_to=self.long.prompt(question)).seq
        tidy(self.url)

    def command(self, *arguments: object) -> bytes:
        line = [FOLDLOG, *map(str, arguments), "--database-url", self.url]
        return subprocess.run(line, check=True, stdout=subprocess.PIPE, stdin=subprocess.DEVNULL).stdout

    def cli(self, *arguments: object) -> Task:
        return partial(self.command, *arguments)

    def read(self, query: str) -> Task:
        return lambda: self.conn.execute(query).fetchall()

    def insert(self, text: str) -> int:
        return self.conn.execute("INSERT INTO bare (message) VALUES (%s)", [text]).rowcount

    def features(self) -> list[Feature]:
        """Those that leave work for the workers come last."""
        return [*self.reads(), *self.passes(), *self.writes(), *self.removals()]

    def reads(self) -> list[Feature]:
        log, api, long, cli, seq = self.log, self.api, self.long, self.cli, self.recorded
        page = self.read(ONE_PAGE)
        searches = [
            Feature(
                f"search, {name}",
                partial(lambda word: count(log.search(word, limit=PAGE)), word),
                partial(lambda word: api.post("/v1/search", text=word, limit=PAGE)["items"], word),
                cli("search", word, "--json"),
                page,
            )
            for name, word in (("a rare word", RARE), ("a common word", "the"))
        ]
        return [
            Feature(
                "status (the CLI's floor)",
                log.status,
                partial(api.get, "/v1/status"),
                cli("status", "--json"),
            ),
            Feature(
                "list, a page",
                lambda: count(itertools.islice(log.tickets(), PAGE)),
                partial(api.get, f"/v1/tickets?limit={PAGE}"),
                cli("list", "--limit", PAGE, "--json"),
                self.read(f"SELECT * FROM foldlog.conversations ORDER BY id DESC LIMIT {PAGE}"),
            ),
            Feature(
                "sent",
                lambda: long.sent(seq).to_openai(),
                partial(api.get, f"{LONG}/prompts/{seq}"),
                bare=page,
            ),
            Feature(
                "explain",
                partial(long.explain, seq),
                partial(api.get, f"{LONG}/prompts/{seq}/explanation"),
                cli("explain", "long", seq, "--json"),
                page,
            ),
            self.preview("preview"),
            self.preview("preview, another budget", budget=BUDGET // 2),
            self.preview("preview, another strategy", strategy="zones"),
            *searches,
        ]

    def preview(self, name: str, **changes: object) -> Feature:
        question = self.dialogue.say("user")
        options = [part for key, value in changes.items() for part in (f"--{key}", value)]
        return Feature(
            name,
            lambda: self.long.preview(question, **changes).to_openai(),  # type: ignore[arg-type]
            partial(self.api.post, f"{LONG}/preview", messages=[question], policy=changes),
            self.cli("preview", "long", "--message", question["content"], *options, "--json"),
            self.read(ONE_PAGE),
        )

    def passes(self) -> list[Feature]:
        log, api, cli, whole = self.log, self.api, self.cli, partial(Feature, grows=True)
        policies = {name: {"strategy": name, "budget": BUDGET} for name in ("trim", "auto")}
        exports = [
            whole(
                f"export, {format}",
                partial(lambda format: sum(map(len, log.export(format=format))), format),
                partial(api.send, "POST", "/v1/exports", {"format": format}),
                cli("export", "--format", format),
                self.read(EVENTS),
            )
            for format in ("jsonl", "csv")
        ]
        return [
            whole(
                "list, all",
                lambda: count(log.tickets()),
                partial(api.pages, "/v1/tickets"),
                cli("list", "--json"),
                self.read("SELECT * FROM foldlog.conversations"),
            ),
            whole(
                "history",
                lambda: count(self.long.history()),
                partial(api.pages, f"{LONG}/events"),
                cli("history", "long", "--json"),
                self.read(OF_LONG),
            ),
            whole(
                "verify",
                lambda: log.verify().ok,
                lambda: api.post("/v1/verifications")["ok"],
                cli("verify"),
                self.read(EVENTS),
            ),
            *exports,
            whole(
                "compare, `trim` and `auto`",
                partial(log.compare, policies, tickets=["middling"]),
                partial(api.post, "/v1/comparisons", policies=policies, tickets=["middling"]),
                cli("compare", "middling", "--strategy", "trim", "--strategy", "auto", "--json"),
                prepare=cache(
                    lambda: log.conversation("middling").append(*self.dialogue.messages(self.size // 5))
                ),
            ),
        ]

    def writes(self) -> list[Feature]:
        log, api, say = self.log, self.api, partial(self.dialogue.say, "user")

        def fresh() -> None:
            self.target = f"huge-{next(self.numbers)}"
            self.huge = " ".join(message["content"] for message in self.dialogue.messages(self.size // 2))

        def huge() -> dict[str, str]:
            return {"role": "user", "content": self.huge}

        def post(what: str, **body: object) -> object:
            return api.post(f"/v1/tickets/{self.target}/{what}", **body)

        whole = partial(Feature, bare=lambda: self.insert(self.huge), grows=True, prepare=fresh)
        return [
            Feature(
                "append",
                lambda: self.long.append(say()),
                lambda: api.post(f"{LONG}/messages", messages=[say()]),
                bare=lambda: self.insert(say()["content"]),
            ),
            whole(
                "append, a huge message",
                lambda: log.conversation(self.target).append(huge()),
                lambda: post("messages", messages=[huge()]),
            ),
            whole(
                "prompt, a huge message",
                lambda: log.conversation(self.target).prompt(huge()).to_openai(),
                lambda: post("prompts", messages=[huge()]),
            ),
            whole(
                "attach",
                lambda: log.conversation(self.target).attach("manual", self.huge),
                lambda: post("documents", name="manual", text=self.huge),
            ),
        ]

    def removals(self) -> list[Feature]:
        log, api, long, early = self.log, self.api, self.long, itertools.count(10)

        def plant() -> None:
            self.target = f"secret-{next(self.numbers):06}"
            long.append({"role": "user", "content": f"My password is {self.target}."})

        def enrol() -> None:
            self.target = f"leaver-{next(self.numbers)}"
            log.conversation(self.target, customer=self.target).append(*self.dialogue.messages(self.size))

        def budget() -> int:
            return BUDGET + next(self.numbers)

        return [
            Feature(
                "retract",
                lambda: long.retract(next(early)),
                lambda: api.post(f"{LONG}/retractions", seq=next(early)),
                bare=partial(self.insert, ""),
            ),
            Feature(
                "prompt, after a retraction",
                lambda: long.prompt(self.dialogue.say("user")).to_openai(),
                lambda: api.post(f"{LONG}/prompts", messages=[self.dialogue.say("user")]),
                bare=self.read(ONE_PAGE),
                prepare=lambda: long.retract(next(early)),
            ),
            Feature(
                "redact, in a ticket",
                lambda: long.redact(self.target).events,
                lambda: api.post("/v1/redactions", text=self.target, ticket="long")["events"],
                lambda: self.command("redact", "long", self.target, "--yes"),
                self.read(OF_LONG),
                grows=True,
                prepare=plant,
            ),
            Feature(
                "erase",
                lambda: log.erase(customer=self.target).events,
                lambda: api.post("/v1/erasures", customer=self.target)["events"],
                lambda: self.command("erase", "--customer", self.target, "--yes"),
                self.read(OF_LONG),
                grows=True,
                prepare=enrol,
            ),
            Feature(
                "set_policy, on the short tickets",
                lambda: log.set_policy("many", {"budget": budget()}),
                lambda: api.send("PUT", "/v1/policies/many", {"policy": {"budget": budget()}}),
                lambda: self.command("policy", "set", "many", "--budget", budget()),
                self.read("SELECT * FROM foldlog.conversations"),
                grows=True,
            ),
        ]
