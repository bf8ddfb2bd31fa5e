import runpy
import socket
import sys
from importlib import import_module
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("with_*.py"))


@pytest.mark.frameworks
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_a_fact_reaches_the_model_in_the_next_run_of_the_same_user(example, kb, capsys, monkeypatch):
    """Each stand-in model repeats what it was given."""
    hosts, look_up = set(), socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *rest: hosts.add(host) or look_up(host, *rest))
    runpy.run_path(str(example), run_name="__main__")
    _, same_user, other_user = capsys.readouterr().out.splitlines()
    assert ("vegetarian" in same_user, "vegetarian" in other_user) == (True, False)
    assert hosts <= {"127.0.0.1"}


@pytest.mark.parametrize(
    ("extra", "missing"), [("langgraph", "langgraph.store"), ("adk", "google.adk.events")]
)
def test_a_missing_extra_names_its_install_command(extra, missing, monkeypatch):
    monkeypatch.setitem(sys.modules, missing, None)
    monkeypatch.delitem(sys.modules, f"memex.integrations.{extra}", raising=False)
    with pytest.raises(ImportError, match=rf"pip install 'memex-memory\[{extra}\]'"):
        import_module(f"memex.integrations.{extra}")


@pytest.mark.frameworks
def test_the_sdks_own_messages_are_read(plain_kb):
    from anthropic import types as anthropic
    from google.genai import types as gemini
    from langchain_core import load
    from langchain_core import messages as langchain
    from openai.types import chat, responses

    text = responses.ResponseOutputText(type="output_text", text="three", annotations=[])
    call = anthropic.ToolUseBlock(type="tool_use", id="1", name="menu", input={})
    sent = [
        langchain.SystemMessage("Be brief"),
        langchain.HumanMessage([{"type": "text", "text": "one"}, {"type": "image", "url": "data:,"}]),
        chat.ChatCompletionMessage(role="assistant", content="two"),
        langchain.ToolMessage("Steak", tool_call_id="1"),
        responses.ResponseOutputMessage(
            id="1", type="message", role="assistant", status="completed", content=[text]
        ),
        {"role": "assistant", "content": [anthropic.TextBlock(type="text", text="four"), call]},
        gemini.UserContent("five"),
        langchain.AIMessageChunk("six"),
        *langchain.messages_to_dict([langchain.HumanMessage("seven")]),
        load.dumpd(langchain.AIMessage("eight")),
    ]
    plain_kb.chat.add(sent)
    plain_kb.chat.add(langchain.HumanMessage("nine"))
    assert [f"{turn.speaker[0]} {turn.preview}" for turn in reversed(plain_kb.ls())] == (
        ["u one", "a two", "a three", "a four", "u five", "a six", "u seven", "a eight", "u nine"]
    )
