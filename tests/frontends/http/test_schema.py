"""Schemathesis sends valid and invalid requests to every operation of a running server."""

import os
import subprocess
import sys

import pytest

from tests.frontends.http.serving import KB, serving

# The engine refuses some of what the schema allows, such as a date that is none, so that check is left out.
_CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,"
    "response_headers_conformance,negative_data_rejection,unsupported_method,allow_header_conformance"
)


@pytest.mark.schema
def test_no_request_gets_a_5xx_or_an_answer_outside_the_schema(mx, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))  # A wiki that is set to run Claude Code must find none.
    mx.pull_model("minilm")
    kb = mx.create_kb("default", model="minilm")
    (notes := tmp_path / "notes").mkdir()
    (notes / "Plan.md").write_text("Dana ships [[Project Atlas]] in May.")
    kb.vaults.add(notes)
    stored = kb.store("Dana works on Project Atlas. Project Atlas uses Kafka.", at="2026-01-05")
    kb.import_records({"text": f"{name} works on Project Atlas"} for name in ("Bruno", "Carla"))
    kb.journal.write_diary("first", summary="Chose Kafka")
    wiki = mx.wikis.create("notes")
    source = wiki.upload("plan.md", b"Dana ships Project Atlas in May.")
    wiki.lint()
    ids = [stored.uri.rpartition("/")[2], stored.job, kb.graph.entity("Dana").id, kb.graph.relations()[0].id]
    # Random names would mostly end in a 404, so most requests are given those of real records.
    real = {
        "kb": ["default"],
        "id": ids,
        "wiki": ["notes"],
        "number": [1],
        "path": [source],
        "uri": [stored.uri, kb.remember("Billing listens on port 80").uri, kb.graph.entity("Kafka").uri],
        "entity_id": ["Dana"],
        "entity": ["Dana", "Plan"],
        "note_path": ["Plan"],
        "session_id": ["first"],
        "item_id": [item.id for item in kb.review.compact().items],
    }
    lines = [f"dictionaries.{name}.values = {values!r}" for name, values in real.items()]
    lines += [f'parameters.{name} = {{ dictionary = "{name}", probability = 0.9 }}' for name in real]
    lines += [f'parameters."body.{name}" = {{ dictionary = "{name}", probability = 0.9 }}' for name in real]
    (tmp_path / "schemathesis.toml").write_text("\n".join(lines))

    with serving(rate_limit=0) as server:
        secret = server.token(write=True, trust="user")
        command = [sys.executable, "-m", "schemathesis.cli", "--config-file", tmp_path / "schemathesis.toml"]
        command += ["run", f"{server.url}/openapi.json", "--header", f"Authorization: Bearer {secret}"]
        command += ["--checks", _CHECKS, "--seed", os.environ.get("SCHEMA_SEED", "1"), "--no-color"]
        command += [
            "--max-examples",
            os.environ.get("SCHEMA_EXAMPLES", "20"),
            "--generation-database",
            "none",
        ]
        command += ["--phases", "examples,coverage,fuzzing", "--suppress-health-check", "all"]
        # Deleting the knowledge base comes last, or it would leave the others nothing to work on.
        for choice in ("--exclude-operation-id", "--include-operation-id"):
            server.caller()("GET", KB)
            last = [choice, "delete_kb", choice, "destroy_wiki"]
            done = subprocess.run([*command, *last], capture_output=True, text=True)
            print(done.stdout)
            assert done.returncode == 0, done.stderr
