"""Whatever a file holds, it is read or refused with a reason."""

import io
import json
import re
from datetime import timedelta
from functools import partial
from pathlib import Path

import pytest

import memex
from memex.domain import setting_files, settings
from memex.ingest import code_history, other_memories, record_files
from memex.ingest.drafts import make_draft
from memex.ingest.readers.registry import InputFile, read_content
from memex.sync.directory import Contents, Directory
from memex.sync.encryption import Keys
from memex.text import chunking, shared_notes, tables
from memex.text.decoding import decode
from tests.fuzz import mutating
from tests.fuzz.mutating import chances, refusal_or_success
from tests.hooks.editor import repository
from tests.ingest import samples as documents
from tests.ingest import stores
from tests.ingest.test_documents import write_pdf
from tests.sync.conftest import device  # noqa: F401
from tests.sync.devices import PASSPHRASE
from tests.vault.files import snapshot, write
from tests.vault.test_logseq import GRAPH

PAGE = """<!doctype html><html><head><meta charset="utf-8"><title>Kilns</title>
<meta property="article:published_time" content="2026-03-04T09:30:00+01:00"></head>
<body><nav>Home</nav><main><h1>Firing</h1><ol start="3"><li>Load <a href="a.html">it</a></li></ol>
<table><tr><th colspan="2">Glaze</th></tr><tr><td rowspan="2">Celadon</td><td>10 &#176;</td></tr></table>
<pre><code class="language-sh">fire</code></pre><img alt="A tile" src="t.png"><time datetime="2026-03-04">
</main></body></html>
"""
DATED = {
    "2026-03-04 Firing.md": "---\ntitle: Firing\ndate: 2026-03-04 09:30\ntags: [clay]\n---\nIt is hot.\n",
    "2026/03-March/04 Wed.md": "date:: [[Mar 4th, 2026]]\n\n- It is hot.\n",
    "log 04.03.2026.rst": "Firing\n======\n\n:Date: 4 March 2026\n\nIt is hot.\n",
    "20260304093000.org": documents.FILES["org"].decode(),
    "March 4, 2026.html": PAGE,
}


def read_document(chance, data, suffix):
    with refusal_or_success(data):
        content = read_content(InputFile(data, "file", chance.choice([suffix, suffix, ""]), None, False))
        make_draft(content.text, "doc", title=content.title, tags=content.tags, at=content.at)
        assert chunking.split(content.text)


@pytest.mark.parametrize("suffix", [*documents.FILES, "html"])
def test_any_document_is_read_or_refused(suffix):
    for chance in chances(0.2):
        if parts := documents.ARCHIVES.get(suffix):
            name = chance.choice(list(parts))
            part = mutating.spoilt_text(chance, parts[name], "text").encode(errors="replace")
            data = mutating.spoilt_bytes(chance, documents.zipped(parts | {name: part}))
        else:
            whole = PAGE if suffix == "html" else documents.FILES[suffix].decode()
            data = mutating.saved(chance, mutating.spoilt_text(chance, whole, "ingest", "text"))
        read_document(chance, data, suffix)


def test_any_pdf_is_read_or_refused():
    whole = write_pdf("report.pdf", "Tides rose sharply", blank_pages=1).read_bytes().decode("latin-1")
    for chance in chances(0.2):
        read_document(chance, mutating.spoilt_text(chance, whole, "text").encode("latin-1", "replace"), "pdf")


def test_any_value_of_a_cell_is_shown_in_any_format():
    values = [0, -0.5, 1234.5678, 10**30, 1e308, 5e-324, float("inf"), float("nan"), timedelta.max]
    pieces = [*'0#?.,%;"\\[]$-_*E+/ ', "0.00", "#,##0", "[$€-407]", "[Red]", "0" * 200]
    for chance in chances(5):
        given = chance.choice(values), "".join(chance.choices(pieces, k=chance.randint(0, 6)))
        with refusal_or_success(given, may_refuse=False):
            assert tables.cell_as_shown(*given)


def test_a_document_with_any_date_is_ingested_or_skipped(plain_kb):
    for number, chance in enumerate(chances(0.2)):
        name, whole = chance.choice(list(DATED.items()))
        name = re.sub(r"\d\d", lambda digits, c=chance: c.choice([digits[0]] * 4 + ["00", "31", "99"]), name)
        files = {name: mutating.saved(chance, mutating.spoilt_text(chance, whole, "ingest", "text"))}
        write(folder := Path(f"documents{number}"), files | {"sound.md": f"This is sound{number}"})
        with refusal_or_success(files, may_refuse=False):
            plain_kb.ingest_folder(folder, wait=False)
            assert plain_kb.search(f"sound{number}").results


def test_any_file_of_records_is_read_or_refused():
    record = {"text": "Shall we ship?", "at": "4 March 2026", "tags": ["a"], "metadata": {"n": 1}, "title": 7}
    table = 'Report\ntext;at;tags;metadata\n"Ship; now";2026-03-04;a,b;"{""n"": 1}"\n'
    for chance in chances(5):
        spoilt = mutating.spoilt_json(chance, [record] * 2, lambda c=chance: mutating.text(c, "text"))
        data = mutating.spoilt_bytes(chance, chance.choice([json.dumps(spoilt), table]).encode())
        with refusal_or_success(data):
            record_files.drafts_of(record_files.parse(decode(data, "file"), "file"), "file", "", ())


def test_any_other_memory_is_imported_or_refused(plain_kb):
    samples = [[stores.CLAUDE_MEM_EXPORT], stores.MCP_LINES, [stores.MEM0_REPLY]]
    for chance in chances(0.3):
        spoilt = mutating.spoilt_json(
            chance, chance.choice(samples), lambda c=chance: mutating.text(c, "text")
        )
        data = mutating.spoilt_bytes(chance, json.dumps(spoilt).encode())
        with refusal_or_success(data):
            assert not plain_kb.import_records(io.BytesIO(data)).warning


def test_any_database_of_another_memory_is_read_or_refused(tmp_path):
    made = [stores.claude_mem(tmp_path / "made.db"), *stores.mem0(tmp_path / "made").rglob("*.*")]
    databases, path = [file.read_bytes() for file in made if file.suffix != ".json"], tmp_path / "spoilt.db"
    for chance in chances(1):
        path.write_bytes(data := mutating.spoilt_pages(chance, chance.choice(databases)))
        with refusal_or_success(data):
            other_memories.read_path(path, None)


def test_any_note_or_file_of_rules_is_imported_or_refused(plain_kb):
    samples = {
        "notes/glaze.md": stores.NOTE,
        "memory/MEMORY.md": stores.FEEDBACK,
        "CLAUDE.md": stores.RULES,
        ".cursor/rules/style.mdc": stores.CURSOR_RULE,
        ".claude/rules/style.md": '---\npaths:\n  - "src/**/*.{ts,tsx}"\n---\n- Export no defaults.\n',
        "AGENTS.md": "See @CLAUDE.md, @AGENTS.md and @~/none.md\n\n| Do | Not |\n|---|---|\n| pnpm | npm |\n",
    }
    for chance in chances(0.3):
        name, lines = (name := chance.choice(list(samples))), samples[name].split("\n")
        for _ in range(3):
            lines[chance.randrange(len(lines))] += mutating.text(chance, "ingest", "text")
        data = mutating.saved(chance, mutating.spoilt_text(chance, "\n".join(lines), "ingest"))
        stores.write(Path(name), "").write_bytes(data)
        with refusal_or_success(data):
            assert not plain_kb.import_records(name).warning


def test_any_settings_file_is_read_or_refused():
    usual = {"limit": 5, "prune_threshold": 0.1, "skip_tools": ["Read"], "web": True, "profile": "code"}
    for chance in chances(3):
        values = mutating.spoilt_json(chance, usual, lambda c=chance: mutating.disguised(c, "11"))
        lines = (
            f"{key} = {json.dumps(value)}"
            for key, value in (values if type(values) is dict else usual).items()
        )
        data = mutating.spoilt_bytes(chance, "\n".join(lines).encode())
        Path(setting_files.PROJECT_FILE).write_bytes(data)
        with refusal_or_success(data):
            settings.load()
            path = Path(setting_files.PROJECT_FILE)
            approved = setting_files.parse_file(path, setting_files.read_text(path))
            settings.combine([setting_files.Layer("file", approved)])


def test_any_settings_of_other_memories_leave_them_listed(plain_kb):
    files = {
        ".claude-mem/settings.json": {"CLAUDE_MEM_DATA_DIR": "~/mem"},
        ".basic-memory/config.json": {"projects": {"main": str(Path.cwd()), "old": {"path": "~/old"}}},
        ".claude/settings.json": {"autoMemoryDirectory": "~/memory"},
        ".cursor/mcp.json": {"mcpServers": {"memory": {"env": {"MEMORY_FILE_PATH": "~/memory.jsonl"}}}},
    }
    for chance in chances(0.1):
        words = partial(
            lambda c: c.choice(["", "/", "~/"]) + c.choice(["\0", "x" * 300, "a\ud800", "b"]), chance
        )
        spoilt = {name: json.dumps(mutating.spoilt_json(chance, files[name], words)) for name in files}
        write(Path.home(), {name: mutating.saved(chance, whole) for name, whole in spoilt.items()})
        with refusal_or_success(spoilt, may_refuse=False):
            assert isinstance(plain_kb.other_memories(), list)


def test_any_shared_file_is_read_or_reported(plain_kb, monkeypatch, tmp_path):
    monkeypatch.chdir(top := repository(tmp_path / "kiln", "git@example.com:demo/kiln.git"))
    note = shared_notes.SharedNote("# Cones\n\nWe fire at cone 6, in `/srv/kiln`.", "decision", "0199-aa")
    for number, chance in enumerate(chances(0.2)):
        whole = mutating.spoilt_text(chance, shared_notes.render(note, "2026-03-04"), "text")
        files = {"cone.md": mutating.saved(chance, whole), "sound.md": f"This is sound{number}"}
        write(top / "docs/memory", files)
        with refusal_or_success(files, may_refuse=False):
            status, waiting = plain_kb.status(), [shared.text for shared in plain_kb.review.unapproved()]
            assert files["sound.md"] in waiting
            assert len(waiting) == 2 or "cone.md" in str(status.shared_problems)


def test_any_graph_of_logseq_is_indexed_and_left_as_it_is(plain_kb):
    write(root := Path("graph"), GRAPH)
    plain_kb.vaults.add(root, wait=False)
    for number, chance in enumerate(chances(0.06)):
        name = chance.choice(list(GRAPH))
        stem = "".join(chance.choices(["___", "%3F", "%2F", "%FF", "%00", "%", "2026_02_30", "é", "."], k=3))
        spoilt = mutating.saved(chance, mutating.spoilt_text(chance, GRAPH[name], "vault", "text"))
        files = {name: spoilt, f"journals/a{stem}.md": spoilt, "sound.md": f"sound{number} [[a{stem}]]"}
        write(root, files)
        before = snapshot(root)
        with refusal_or_success(files, may_refuse=False):
            assert plain_kb.search(f"sound{number}").results
            plain_kb.vaults.lint(), plain_kb.vaults.explore("sound")
            assert snapshot(root) == before
        (root / f"journals/a{stem}.md").unlink()


def test_any_line_that_a_commit_removed_is_read():
    code = (
        "def fire_kiln(cone):\nMAX_CONE = 10\n  public void loadShelf(int count) {\nfunc (k *Kiln) Cool() {\n"
    )
    for chance in chances(1):
        lines = mutating.saved(chance, mutating.spoilt_text(chance, code, "text")).split(b"\n")
        patch = [b"a" * 40 + b"\n", b"diff --git a/kiln.py b/kiln.py\n", *(b"-%s\n" % line for line in lines)]
        with refusal_or_success(patch, may_refuse=False):
            code_history._parse(patch, found := {})
            assert len(found) == 1


def fill(kb):
    """Store a record of most kinds."""
    kb.ingest("# Firing\n\nWren works at Kilnworks.", uri="firing", tags=["clay"])
    kb.ingest("# Firing\n\nWren works at Glaze Lab.", uri="firing", at="2026-03-04")
    kb.pin(kb.remember("The kiln uses gas", supersedes=kb.remember("The kiln uses wood").uri).uri)
    kb.forget(kb.store("The shelf is cracked").uri)
    kb.delete(kb.store("The gate code is plum").uri)
    kb.chat.add([("user", "I prefer stoneware"), ("assistant", "Noted")])


def use(kb):
    """Read all that there is, as the front ends do."""
    for record in (*kb.ls(), *kb.facts(history=True)):
        kb.read(record.uri), kb.history(record.uri)
    kb.search("Wren kiln stoneware"), kb.status(), kb.graph.relations(history=True)


def test_any_export_is_imported_whole_or_not_at_all(mx, plain_kb):
    fill(plain_kb)
    data = Path(plain_kb.export("all.jsonl").path).read_bytes()
    kb = mx.create_kb("copy")
    for chance in chances(0.05):
        spoilt = mutating.saved(chance, mutating.spoilt_text(chance, data.decode(), "text"))
        before = kb.status()
        with refusal_or_success(spoilt, may_refuse=False):
            try:
                kb.import_records(io.BytesIO(spoilt), wait=False)
            except memex.InvalidInputError:
                assert kb.status() == before
            use(kb)


@pytest.mark.parametrize("is_sealed_again", [False, True])
def test_a_spoilt_file_of_sync_is_merged_or_set_aside(device, is_sealed_again):  # noqa: F811
    """One that is sealed again stands for what a faulty device would write."""
    laptop = device("laptop")
    fill(laptop.kb)
    laptop.join()
    [file] = Directory(laptop.directory).files().values()
    keys, whole = Keys.from_passphrase(PASSPHRASE), file.paths[0].read_bytes()
    contents = file.read(keys)
    for number, chance in enumerate(chances(0.033)):
        desk = device(f"desk{number}", Path(f"carried{number}").absolute())
        desk.join()
        if is_sealed_again:
            words = partial(mutating.text, chance, "text")
            header, units = contents.header, contents.units
            if chance.random() < 0.3:
                header = header._make(
                    mutating.spoilt_json(chance, field, words) if chance.random() < 0.2 else field
                    for field in header
                )
            else:
                units = mutating.spoilt_json(chance, units, words)
            data = keys.seal(Contents(header, units, contents.texts, contents.export).pack())
        else:
            data = chance.choice([mutating.spoilt_bytes, mutating.spoilt_pages])(chance, whole)
        name = file.paths[0].relative_to(laptop.directory)
        write(desk.directory, {name: data})
        with refusal_or_success(number, may_refuse=False):
            desk.kb.store("The shed is green")
            desk.sync()
            use(desk.kb)
            if not is_sealed_again:
                write(desk.directory, {name: whole})
                assert desk.sync().status.stuck == []
                assert desk.texts() == sorted([*laptop.texts(), "The shed is green"])
        desk.close()
