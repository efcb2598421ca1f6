import warnings

import pytest

from tests.standins.streaming import StreamingProvider

SILENT = {
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
}


@pytest.fixture
def provider(monkeypatch):
    """The model, at the address that every SDK reads. No framework traces to anywhere."""
    warnings.filterwarnings("ignore", module="inspect")  # LlamaIndex inspects every attribute of its agents.
    with StreamingProvider() as server:
        addresses = dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), server.url + "/v1")
        for name, value in (SILENT | addresses | {"OPENAI_API_KEY": "unused"}).items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def ticket(log):
    log.set_policy("default", {"strategy": "trim", "budget": 600, "model": "gpt-4o", "system": "Be brief."})
    return log.conversation("t-1")
