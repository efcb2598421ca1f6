import pytest
from anthropic import AsyncAnthropic
from pydantic import BaseModel
from pydantic_ai import Agent, DeferredToolRequests, ModelRetry, PromptedOutput, Tool
from pydantic_ai.messages import BinaryContent, ModelMessagesTypeAdapter
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

import foldlog
from foldlog.adapters.pydantic_ai import FoldlogHistory
from tests.adapters.script import (
    PIXEL,
    REASONED_CALL,
    REASONING,
    ROUND,
    assert_recorded,
    calls,
    plain,
    said,
    says,
    track,
)


class Verdict(BaseModel):
    order: str


@pytest.fixture
def make(log, ticket, provider):
    def agent(model="openai-chat:gpt-4o", tools=(track,), source=log, **options):
        return Agent(model, tools=tools, capabilities=[FoldlogHistory(source)], **options)

    return agent


def saved(result):
    return ModelMessagesTypeAdapter.validate_json(result.all_messages_json())


def test_a_saved_history_repeats_nothing_and_stays_whole(make, ticket, provider):
    agent = make(system_prompt="System.", instructions="Instructions.")
    provider.replies += [calls("A")]
    result = agent.run_sync("Where is A?", conversation_id="t-1")
    for _ in range(2):
        result = agent.run_sync("yes", message_history=saved(result))
    assert said(ticket) == [*ROUND, "Noted.", "yes", "Noted.", "yes", "Noted."]
    assert len(result.all_messages()) == 8
    assert provider.requests[-1]["messages"][0]["content"] == "Be brief.\n\nSystem.\n\nInstructions."
    assert_recorded(ticket, provider.requests)


def test_one_agent_keeps_conversations_apart(make, log):
    agent = make()
    for name in "aba":
        agent.run_sync(name, conversation_id=name)
    assert [said(log.conversation(name)) for name in "ab"] == [["a", "Noted."] * 2, ["b", "Noted."]]


def test_a_deferred_call_resumes_in_another_process(make, ticket, provider, database_url):
    options = {"tools": [Tool(track, requires_approval=True)], "output_type": [str, DeferredToolRequests]}
    provider.replies += [calls("A")]
    paused = make(**options).run_sync("Where is A?", conversation_id="t-1")
    approvals = paused.output.build_results(approve_all=True)
    with foldlog.connect(database_url) as restarted:
        make(source=restarted, **options).run_sync(
            message_history=saved(paused), deferred_tool_results=approvals
        )
    assert said(ticket) == [*ROUND, "Noted."]
    assert_recorded(ticket, provider.requests)


def test_retries_and_an_output_tool_are_stored(make, ticket, provider):
    def track(order: str) -> str:
        raise ModelRetry("No such order.")

    provider.replies += [calls("A"), says("Prose."), calls("B", name="final_result")]
    result = make(tools=[track], output_type=Verdict).run_sync("Which?", conversation_id="t-1")
    assert result.output == Verdict(order="B")
    roles = [one["role"] for one in ticket.messages()]
    assert roles == ["user", "assistant", "tool", "assistant", "system", "assistant", "tool"]
    assert_recorded(ticket, provider.requests)


def test_a_prompted_schema_is_part_of_the_one_system_text(make, ticket, provider):
    provider.replies += [says('{"order": "A"}')]
    make(output_type=PromptedOutput(Verdict)).run_sync("Which?", conversation_id="t-1")
    assert '"order"' in provider.requests[0]["messages"][0]["content"]
    assert_recorded(ticket, provider.requests)


def test_a_tools_image_reaches_the_model(make, ticket, provider):
    def track(order: str) -> BinaryContent:
        return BinaryContent.from_data_uri(PIXEL)

    provider.replies += [calls("A")]
    make(tools=[track]).run_sync("Show me.", conversation_id="t-1")
    assert PIXEL in str(provider.requests[-1]["messages"][-1])
    assert_recorded(ticket, provider.requests)


def test_reasoning_goes_back_to_the_responses_api(make, provider):
    provider.replies += [[REASONING, REASONED_CALL]]
    agent = make("openai-responses:gpt-5.4")
    for text in ("Where is A?", "Thanks."):
        agent.run_sync(text, conversation_id="t-1")
    assert plain(provider.requests[-1]["input"][1:3]) == plain([REASONING, REASONED_CALL])


def test_reasoning_goes_back_to_a_chat_server(make, ticket, provider):
    provider.replies += [calls("A") | {"reasoning_content": "Look it up."}]
    make().run_sync("Where is A?", conversation_id="t-1")
    assert provider.requests[-1]["messages"][2]["reasoning_content"] == "Look it up."
    assert_recorded(ticket, provider.requests)


def test_signed_thinking_goes_back_to_claude(make, provider):
    thinking = {"type": "thinking", "thinking": "Look it up.", "signature": "sealed"}
    use = {"type": "tool_use", "id": "call_A", "name": "track", "input": {"order": "A"}}
    provider.replies += [[thinking, use]]
    client = AsyncAnthropic(base_url=provider.url, api_key="unused", max_retries=0, timeout=30)
    model = AnthropicModel("claude-sonnet-4-6", provider=AnthropicProvider(anthropic_client=client))
    for text in ("Where is A?", "Thanks."):
        make(model, model_settings={"max_tokens": 500}).run_sync(text, conversation_id="t-1")
    assert [request["messages"][1]["content"] for request in provider.requests[1:]] == [[thinking, use]] * 2
