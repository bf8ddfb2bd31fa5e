"""Each way in at agent trust, with a secret in every field that takes text."""

import json

import pytest

import memex
from tests.frontends.http.serving import KB, serving
from tests.helpers import files_holding
from tests.hooks.editor import SAMPLES, hook, stored

SECRET = "plum7741fake"
LABEL = f"kelp token={SECRET}"
TEXT = (
    f"We decided to use kelp. The password for the shop is {SECRET}\n"
    f"error: curl -H 'Cookie: sid={SECRET}' postgres://app:{SECRET}@db.example/shop\n"
    f"<private>one\nWren: {SECRET}\n</private>\n"
    f"-----BEGIN PRIVATE KEY-----\nAAAAAAAA{SECRET}\n-----END PRIVATE KEY-----\n"
)
METADATA = {"note": TEXT, "password": [SECRET], LABEL: 1}


def planted(value):
    """With the secrets after each string that is prose or a command rather than a name or a path."""
    if isinstance(value, dict):
        return {key: planted(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(planted, value))
    return f"{value}\n{TEXT}" if isinstance(value, str) and " " in value else value


def test_hooks(no_model, data, tmp_path):
    for sample in sorted((SAMPLES / "hooks").glob("*/*.json")):
        hook(planted(json.loads(sample.read_text(encoding="utf-8"))))
        assert not files_holding(data, SECRET), sample
    for event in ("post", "prompt", "compact", "stop"):
        hook(TEXT, event)
    assert any("[REDACTED]" in text for text in stored())
    assert not files_holding(data, SECRET)


def test_transcripts(no_model, data, tmp_path):
    with memex.open() as mx:
        for number, sample in enumerate(sorted((SAMPLES / "transcripts").rglob("*.json*"))):
            text = sample.read_text(encoding="utf-8")
            parts = filter(None, text.split("\n")) if sample.suffix == ".jsonl" else [text]
            kb = mx.create_kb(f"mined{number}")
            kb.journal.mine("\n".join(json.dumps(planted(json.loads(part))) for part in parts))
            assert "[REDACTED]" in kb.search("kelp").results[0].content, sample
        mx.kb().journal.mine(f"Tern: {TEXT}")
        assert not files_holding(data, SECRET)


@pytest.mark.anyio
async def test_mcp_tools(no_model, data):
    with serving(tool_sets=("core", "graph", "journal")) as server:
        async with server.agent() as agent:
            source = dict.fromkeys(("uri", "title", "library", "version"), LABEL) | {"tags": [LABEL]}
            await agent("ingest", content=TEXT, source=source, context=LABEL, namespace=LABEL)
            await agent("ingest", content=f"Tern: {TEXT}", source={"kind": "conversation", "title": LABEL})
            relations = [
                dict.fromkeys(("subject", "predicate"), LABEL) | {"object": "Kelp"},
                {"subject": "Shop", "predicate": "has_password", "object": SECRET},
            ]
            fact = await agent("remember", statement=TEXT, about=[LABEL], relations=relations)
            await agent("diary_write", session_id=LABEL, title=LABEL, summary=TEXT, content=TEXT)
            await agent("memex_feedback_record", kb="default", content=TEXT, topic=LABEL, correction=TEXT)
            await agent("memex_store", kb="default", content=TEXT, source=LABEL, metadata=METADATA)
            await agent("memex_kb_create", id="other", name=LABEL, description=LABEL)
            await agent("search", query=TEXT, scope={"tags": [LABEL]})
            await agent("context", query=TEXT)
            await agent("factcheck", statement=LABEL)
            for verb in ("works on", "leads", "owns", "maintains"):
                await agent("remember", statement=f"Wren {verb} Project Atlas")
            item = (await agent("compact", kinds=["page"]))["items"][0]
            await agent("submit", item_id=item["id"], title=LABEL, content=f"Wren [1]. {TEXT}", reason=LABEL)
            await agent("forget", uri=fact["uri"], reason=LABEL)
        assert not files_holding(data, SECRET)


def test_http(no_model, data):
    with serving() as server:
        call, labels = server.caller(), {"folder": LABEL, "tags": [LABEL], "metadata": METADATA}
        record = (
            labels | dict.fromkeys(("uri", "title", "speaker", "thread", "other"), LABEL) | {"text": TEXT}
        )
        for route, body in {
            "store": labels | {"content": TEXT, "source": LABEL},
            "documents": labels | {"content": TEXT, "title": LABEL, "uri": LABEL},
            "facts": {"statement": TEXT, "about": [LABEL]},
            "feedback": {"content": TEXT, "topic": LABEL, "correction": TEXT},
            "mine": {"transcript": f"Tern: {TEXT}", "folder": LABEL},
            "diaries": {"session_id": LABEL, "title": LABEL, "summary": TEXT},
            "search": {"query": TEXT},
            "import": [record],
        }.items():
            response = call.post(f"{KB}/{route}", json=body)
            assert response.is_success, (route, response.text)
            assert not files_holding(data, SECRET), route
