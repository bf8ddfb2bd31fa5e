"""The frameworks are only in the environment of `make test-frameworks`, so the tests import them late."""

import pytest

_SILENCED = {
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
}


@pytest.fixture(autouse=True)
def no_telemetry(scratch, monkeypatch):
    for name, value in _SILENCED.items():
        monkeypatch.setenv(name, value)
