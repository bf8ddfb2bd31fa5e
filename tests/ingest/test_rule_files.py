"""Imported rules follow their files, and go only to the editors that do not load those themselves."""

import json
from pathlib import Path

import pytest
from mcp import Client
from mcp.types import Implementation

import memex
from memex.api.access import Access
from memex.domain import settings
from memex.domain.reports import Grant
from memex.frontends.mcp.server import build_server
from memex.ingest.projects import project_folder
from tests.hooks.editor import context_in, hook, repository
from tests.ingest import stores
from tests.ingest.stores import write

RULE = "Name every glaze migration after its ticket, as in KILN-204."


@pytest.fixture
def kiln(tmp_path):
    return repository(tmp_path / "kiln")


def rules(kb):
    return [
        kb.read(source.uri).content for source in sorted(kb.ls(tags="rule"), key=lambda source: source.uri)
    ]


def given(editor, directory, **event):
    payload = {"session_id": f"{editor} {event}", "cwd": str(directory), "hook_event_name": "SessionStart"}
    return context_in(hook(payload | event, f"--agent={editor}"))


def briefed(directory, text=RULE):
    return {editor for editor in ("claude-code", "codex", "cursor") if text in given(editor, directory)}


def test_a_file_is_cut_into_rules_that_stand_alone(plain_kb, kiln):
    report = plain_kb.import_records(write(kiln / "CLAUDE.md", stores.RULES))
    assert report.folders == {project_folder(kiln): 4}
    assert rules(plain_kb) == [
        "Use pnpm, never npm.",
        "Keep functions short\n  - and files too",
        "Releases: Never: Push to main",
        "Releases: Build with the token [REDACTED] like this:\n```sh\nmake release\n```",
    ]


@pytest.mark.parametrize(
    ("name", "editors"),
    [
        ("CLAUDE.md", {"codex", "cursor"}),
        ("claude.md", {"codex", "cursor"}),
        (".claude/rules/db/names.md", {"codex", "cursor"}),
        ("AGENTS.md", {"claude-code"}),
        (".cursorrules", {"claude-code", "codex"}),
    ],
)
def test_a_rule_is_given_only_once_imported_and_not_to_an_editor_that_loads_it(plain_kb, kiln, name, editors):
    plain_kb.ingest(path := write(kiln / name, RULE), folder=project_folder(kiln))
    assert RULE not in given("codex", kiln) + given("claude-code", kiln)
    plain_kb.import_records(path)
    assert briefed(kiln) == editors
    assert briefed(repository(kiln.with_name("wheel"))) == set()


def test_reminders_leave_out_what_the_editor_loads(plain_kb, kiln):
    plain_kb.import_records(write(kiln / "CLAUDE.md", RULE))
    prompt = {"hook_event_name": "UserPromptSubmit", "prompt": "How do we name a glaze migration?"}
    assert RULE in given("codex", kiln, **prompt)
    assert RULE not in given("claude-code", kiln, **prompt)


@pytest.mark.parametrize("is_a_link", [False, True])
def test_a_file_that_another_imports_or_links_to_is_one_set_of_rules(plain_kb, kiln, is_a_link):
    agents = write(kiln / "AGENTS.md", f"- {RULE}\n- Use tabs\n")
    (kiln / "CLAUDE.md").symlink_to(agents) if is_a_link else write(kiln / "CLAUDE.md", "@AGENTS.md\n")
    plain_kb.import_records(agents)
    assert briefed(kiln) == set()
    assert plain_kb.import_records(kiln / "CLAUDE.md").added == 0
    assert list(plain_kb.import_records(write(agents, f"- {RULE}\n")).retired) == ["Use tabs"]
    assert rules(plain_kb) == [RULE]


def test_a_dropped_rule_retires_and_can_return_but_a_forgotten_one_cannot(plain_kb, kiln):
    whole = f"- {RULE}\n- Use tabs\n- Use pnpm\n- Write tests\n"
    plain_kb.import_records(path := write(kiln / "CLAUDE.md", whole))
    plain_kb.import_records(write(kiln / ".cursorrules", "Write tests"))
    plain_kb.forget(plain_kb.search("pnpm").results[0].uri)

    edited = plain_kb.import_records(write(path, "- Use tabs\n- Use pnpm\n- Lint first\n"))

    assert (edited.added, edited.unchanged, list(edited.retired)) == (1, 1, [RULE])
    assert plain_kb.describe(edited.retired[RULE]).retired_at
    assert rules(plain_kb) == ["Use tabs", "Write tests", "Lint first"]
    assert (briefed(kiln), plain_kb.search("glaze migration").results) == (set(), [])
    back = plain_kb.import_records(write(path, whole))
    assert (back.added, len(back.retired), rules(plain_kb)) == (1, 1, [RULE, "Use tabs", "Write tests"])
    path.unlink()
    assert list(plain_kb.import_records(kiln).retired) == [RULE, "Use tabs"]


def test_rules_for_some_files_say_so_and_those_on_request_stay_out_of_the_brief(plain_kb, kiln):
    write(kiln / ".cursor/rules/style.mdc", stores.CURSOR_RULE)
    write(kiln / ".cursor/rules/ship.mdc", "---\ndescription: Releasing\nalwaysApply: false\n---\nTag it.")
    write(kiln / "web/AGENTS.md", "Use tabs.")
    write(kiln / "CHANGELOG.md", "- [fix] The log no longer locks\n")
    plain_kb.import_records(kiln)
    scoped = {"For **/*.ts,**/*.tsx: Export no defaults.", "For web/: Use tabs."}
    assert set(rules(plain_kb)) == {*scoped, "Releasing: Tag it."}
    brief = given("claude-code", kiln)
    assert all(rule in brief for rule in scoped)
    assert "Tag it" not in brief
    assert [plain_kb.import_records(kiln / name).unchanged for name in (".cursor", ".cursor/rules")] == [2, 2]


@pytest.mark.parametrize("name", [".claude/CLAUDE.md", ".claude/rules/names.md", "CLAUDE.md"])
def test_the_users_own_file_holds_in_every_project(plain_kb, kiln, name):
    assert plain_kb.import_records(write(Path.home() / name, RULE)).folders == {"": 1}
    assert briefed(kiln) == {"codex", "cursor"}


def test_a_repositorys_file_pulls_in_nothing_from_outside_it(plain_kb, kiln, tmp_path):
    write(tmp_path / "diary.md", "Dear diary.")
    write(kiln / "docs/style.md", "Use tabs.")
    plain_kb.import_records(write(kiln / "CLAUDE.md", "@../diary.md\n@docs/style.md\n"))
    assert rules(plain_kb) == ["Use tabs."]
    (kiln / "AGENTS.md").symlink_to(tmp_path / "diary.md")
    with pytest.raises(memex.InvalidInputError, match="outside its project"):
        plain_kb.import_records(kiln / "AGENTS.md")
    with pytest.raises(memex.NotAllowedError):
        plain_kb.import_records(kiln / "CLAUDE.md", trust="agent")
    with pytest.raises(memex.InvalidInputError, match="over the limit of 1 MiB"):
        plain_kb.import_records(write(kiln / "CLAUDE.md", "Use tabs.\n" * 110_000))
    assert rules(plain_kb) == ["Use tabs."]


@pytest.mark.anyio
async def test_mcp_search_leaves_out_what_a_known_client_loads_in_its_project(no_model, mx, kiln):
    mx.kb().import_records(write(kiln / "CLAUDE.md", RULE))

    async def finds(client_name, project):
        server = build_server(Access(mx, Grant()), settings.load(), ["core"], lambda: project)
        async with Client(server, client_info=Implementation(name=client_name, version="1")) as client:
            return RULE in json.dumps(
                (await client.call_tool("search", {"query": "glaze"})).structured_content
            )

    assert not await finds("claude-code", project_folder(kiln))
    assert await finds("claude-code", "projects/elsewhere")
    assert await finds("codex-mcp-client", project_folder(kiln))
    assert await finds("some-other-client", project_folder(kiln))
