"""The OpenAI Agents SDK: a `Session`."""

# ruff: noqa: E402

from collections import Counter
from dataclasses import replace
from itertools import pairwise
from typing import Any, TypedDict, cast

from foldlog.adapters.extras import require

require("agents", "openai-agents")

from agents import (
    Agent,
    AgentOutputSchema,
    AgentOutputSchemaBase,
    FunctionTool,
    Handoff,
    Model,
    ModelResponse,
    RunConfig,
    RunContextWrapper,
    RunHooks,
    SessionABC,
    TResponseInputItem,
    handoff,
)
from agents.models.fake_id import FAKE_RESPONSES_ID
from agents.run import CallModelData, ModelInputData

from foldlog.adapters import standing, wire
from foldlog.adapters.link import AnyTicket, Link
from foldlog.adapters.overlap import RECENT
from foldlog.projections.prompt import Prompt
from foldlog.store import formats
from foldlog.store.errors import InvalidInput
from foldlog.store.messages import Call, Json

Items = list[TResponseInputItem]


class RunArguments(TypedDict):
    session: SessionABC
    run_config: RunConfig
    hooks: RunHooks[Any]


class FoldlogSession(SessionABC):
    """A ticket as a session: `Runner.run(agent, text, **session.for_run())`.

    `channel` borrows that channel's policy. Passed alone, as `session=`, it stores and bounds the history,
    but the SDK shows it no model call, so it can neither count the agent's tools nor record a prompt.
    """

    def __init__(self, ticket: AnyTicket, *, channel: str | None = None) -> None:
        self._link = Link(ticket, channel)
        self._ticket = ticket
        self.session_id = ticket.id

    def for_run(
        self,
        *,
        key: str | None = None,
        run_config: RunConfig | None = None,
        hooks: RunHooks[Any] | None = None,
    ) -> RunArguments:
        """The `session`, `run_config` and `hooks` of one run, with yours included.

        A run that repeats `key` doesn't store its input again.
        """
        config = run_config or RunConfig()
        if config.call_model_input_filter or config.session_input_callback:
            raise InvalidInput(
                "foldlog chooses the model's input. Drop `call_model_input_filter` and "
                "`session_input_callback` from `run_config`, and set the channel's policy instead.",
                "run_config",
            )
        run = _Run(self._ticket, Link(self._ticket, self._link.channel, key), config)
        config = replace(config, call_model_input_filter=run.model_input, session_input_callback=run.begin)
        return {"session": run, "run_config": config, "hooks": _Hooks(run, hooks or RunHooks())}

    async def get_items(self, limit: int | None = None) -> Items:
        """The prompt as it stands; with `limit`, the last items as they are stored."""
        link = self._link
        if limit is None:
            prompt = await link.wait(link.ticket.preview, channel=link.channel)
            return cast(Items, prompt.to_responses() if prompt.record["spans"] else [])
        rows = await link.wait(standing.newest, link, max(limit, 0))
        return cast(Items, standing.as_items(rows, "responses")[-limit:])

    async def add_items(self, items: Items) -> None:
        await self._link.wait(self._add, _plain(items))

    async def pop_item(self) -> TResponseInputItem | None:
        """Retract the newest message. The log keeps it."""
        row = await self._link.wait(standing.pop, self._link)
        items = standing.as_items([row], "responses") if row else []
        return cast(TResponseInputItem, items[-1]) if items else None

    async def clear_session(self) -> None:
        """Retract every message. The log keeps them."""
        await self._link.wait(standing.clear, self._link)

    def _add(self, items: list[Json]) -> None:
        if items and items[-1].get("role") == "user":  # A run's input, which may bring history along.
            self._link.keep(items, lambda item: [item])
        else:
            self._add_output(items)

    def _add_output(self, items: list[Json]) -> None:
        self._link.reply(items, None)


class _Run(FoldlogSession):
    """The session of one run, which also stands between the SDK and the model."""

    def __init__(self, ticket: AnyTicket, link: Link, config: RunConfig) -> None:
        super().__init__(ticket)
        self._link, self._config = link, config
        self.agent: Agent[Any] | None = None
        self._prompt: Prompt | None = None
        self._usage: int | None = None
        self._input: Items = []
        self._input_stored = False

    async def get_items(self, limit: int | None = None) -> Items:
        """The model won't see these, but input guardrails do."""
        return await super().get_items(RECENT if limit is None else limit)

    def begin(self, history: Items, new: Items) -> Items:
        self._input, self._prompt = new, None
        return history + new

    async def add_items(self, items: Items) -> None:
        self._input, stored, self._input_stored = [], self._input_stored, False
        if not stored:
            await super().add_items(items)

    async def model_input(self, call: CallModelData[Any]) -> ModelInputData:
        if self.agent is not None and call.agent is not self.agent:
            return call.model_data  # An agent that serves as a tool inherits the configuration.
        if self._input:  # A streamed run hands its input to the session only after this.
            await self.add_items(self._input)
            self._input_stored = True
        tools = await _tools(call.agent, RunContextWrapper(call.context))
        self._prompt = await self._link.wait(self._link.prompt, [call.model_data.instructions], tools)
        items = _with_provider_data(self._prompt)
        system = items.pop(0)["content"] if items[0].get("role") == "system" else None
        preambles = [said for said, then in pairwise(items) if _is_plain_reply(said) and "name" in then]
        for said in preambles if preambles and not self._uses_responses(call.agent) else ():
            # Only in this form does the SDK join it to its calls, as a chat completion requires.
            content = [{"type": "output_text", "text": said["content"], "annotations": []}]
            said |= {"type": "message", "id": FAKE_RESPONSES_ID, "status": "completed", "content": content}
        return ModelInputData(cast(Items, items), system)

    def _uses_responses(self, agent: Agent[Any]) -> bool:
        model = self._config.model or agent.model
        model = model if isinstance(model, Model) else self._config.model_provider.get_model(model)
        return wire.format_of(model) == "responses"

    async def answered(self, response: ModelResponse) -> None:
        """Calls are stored before their tools run. An answer waits for the SDK, as a guardrail may stop it."""
        self._input_stored, self._usage = False, response.usage.input_tokens
        items = _plain(response.to_input_items())
        if any(item.get("type") == "function_call" for item in items):
            await self._link.wait(self._store, items)

    def _add_output(self, items: list[Json]) -> None:
        early = self._stored_early(items)
        new = []
        for item in items:
            early[_kind(item)] -= 1
            new += [item] if early[_kind(item)] < 0 else []
        self._store(new)

    def _store(self, items: list[Json]) -> None:
        usage, self._usage = self._usage, None
        self._link.reply(items, self._prompt, usage)

    def _stored_early(self, items: list[Json]) -> Counter[tuple[object, object]]:
        """The items of the reply whose calls these repeat. It is read back, as the run may be a resumed one."""
        if calls := {_kind(item) for item in items if item.get("type") == "function_call"}:
            rows = standing.newest(self._link, 2 * RECENT + len(items))
            for row in reversed(rows):
                kind = _kind(standing.data(row))
                calls.discard(("function_call", kind[1]) if row.label == "tool" else None)
                if kind in calls and row.ref:
                    return Counter(_kind(standing.data(one)) for one in rows if one.ref == row.ref)
        return Counter()


class _Hooks(RunHooks[Any]):
    """The application's hooks, and what the run needs to hear."""

    def __init__(self, run: _Run, inner: RunHooks[Any]) -> None:
        self._run, self._inner = run, inner
        for name in vars(RunHooks.__origin__).keys() - vars(_Hooks).keys():  # type: ignore[attr-defined]
            if name.startswith("on_"):
                setattr(self, name, getattr(inner, name))

    async def on_agent_start(self, context: Any, agent: Agent[Any]) -> None:
        self._run.agent = agent
        await self._inner.on_agent_start(context, agent)

    async def on_tool_start(self, context: Any, agent: Agent[Any], tool: Any) -> None:
        self._run.agent = agent  # A resumed run begins here.
        await self._inner.on_tool_start(context, agent, tool)

    async def on_llm_end(self, context: Any, agent: Agent[Any], response: ModelResponse) -> None:
        await self._run.answered(response)
        await self._inner.on_llm_end(context, agent, response)


def _kind(item: Json) -> tuple[object, object]:
    return item.get("type"), item.get("call_id")


def _is_plain_reply(item: Json) -> bool:
    return item.get("role") == "assistant" and isinstance(item["content"], str)


def _plain(items: Items) -> list[Json]:
    """Without the one id that the SDK gives to all items from a chat completion."""
    given = (item for one in items for item in formats.accept(one).items)
    return [{k: v for k, v in item.items() if (k, v) != ("id", FAKE_RESPONSES_ID)} for item in given]


def _with_provider_data(prompt: Prompt) -> list[Json]:
    """The SDK keeps a call's signature from Gemini in a field of its own, and takes it from there."""
    held = {
        part.id: data
        for message in wire.held(prompt, "responses")
        for part in message.parts
        if isinstance(part, Call) and part.native and (data := part.native.data.get("provider_data"))
    }
    items = prompt.to_responses()
    for item in items if held else ():
        if item.get("type") == "function_call" and item["call_id"] in held:
            item["provider_data"] = held[item["call_id"]]
    return items


async def _tools(agent: Agent[Any], context: RunContextWrapper[Any]) -> list[Json]:
    functions = [tool for tool in await agent.get_all_tools(context) if isinstance(tool, FunctionTool)]
    tools = [wire.tool(tool.name, tool.description, tool.params_json_schema) for tool in functions]
    for target in agent.handoffs:
        one = target if isinstance(target, Handoff) else handoff(target)
        tools.append(wire.tool(one.tool_name, one.tool_description, one.input_json_schema))
    if (output := agent.output_type) not in (None, str):
        schema = (
            output if isinstance(output, AgentOutputSchemaBase) else AgentOutputSchema(cast(type, output))
        )
        tools += [] if schema.is_plain_text() else [wire.tool("final_output", None, schema.json_schema())]
    # Tools in different namespaces may share a name.
    return list({tool["function"]["name"]: tool for tool in tools}.values())
