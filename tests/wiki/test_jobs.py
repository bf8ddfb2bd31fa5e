"""Ingest, query, lint and revert, with a scripted model behind the built-in runner."""

import dataclasses
import hashlib
import json
import re
from pathlib import Path

import pytest

import memex
from memex.domain import times
from memex.models.providers.services import PROVIDERS, ChatOptions
from memex.wiki import pipeline
from tests.helpers import files_holding, found
from tests.ingest.test_documents import write_pdf
from tests.providers.server import Reply, completion, error
from tests.wiki.agents import MANUAL, asked, call, calls, finish, page, snapshot, source_in, writes_a_page

KILN = "wiki/concepts/kiln.md"


def without_log(files):
    return {path: data for path, data in files.items() if path != "_log.md" and not path.startswith("raw/")}


def corrects(request):
    kiln = page("Kiln", "The firing limit is 50 pots", source_in(request))
    return calls(call("write", KILN, kiln), finish())


def test_from_the_first_sources_to_a_revert(mx, wiki, pages, chat_server):
    Path("manual.md").write_bytes(MANUAL)
    Path("Glaze Notes.HTML").write_text("<title>Glazes</title><script>x()</script><p>Celadon is <b>green</b>")
    write_pdf("clay.pdf", "Stoneware matures at cone 6")
    wiki.configure(instructions="Write for new members.")
    job = wiki.ingest("manual.md", "Glaze Notes.HTML", Path("clay.pdf"), wait=False)
    manual, glazes, clay = job.sources
    assert re.fullmatch(r"raw/\d{8}-\d{6}-glaze-notes\.html", glazes)
    chat_server.script(
        calls(*(call("read", f"wiki/{path}") for path in job.sources)),
        calls(
            call("write", KILN, page("Kiln", "The firing limit is 10 pots", manual)),
            call("write", "concepts/celadon.md", page("Celadon", "A green glaze", glazes, "concepts/kiln")),
            call("write", "wiki/entities/stoneware.md", page("Stoneware", "Matures at cone 6", clay, "kiln")),
            call("edit", "wiki/_schema.md", "Pot: any fired piece.", old="None yet."),
            finish("Three pages."),
        ),
    )
    job = wiki.wait(job.number)
    assert (job.status, job.answer, wiki.info().pending) == ("completed", "Three pages.", [])
    assert "Write for new members." in chat_server.requests[0].body["messages"][0]["content"]
    for text in ("limit is 10 pots", "Celadon is **green**", "Stoneware matures at cone 6"):
        assert text in asked(chat_server.requests[1])
    kiln = pages / "concepts/kiln.md"
    assert kiln.read_text().endswith(
        "Related\n\n- [[concepts/celadon|Celadon]]\n- [[entities/stoneware|Stoneware]]\n"
    )
    assert (pages / "_index.md").read_text().split("\n\n", 2)[2] == (
        "## concepts\n\n"
        "- [[concepts/celadon|Celadon]]: A green glaze. → [[concepts/kiln]]\n"
        "- [[concepts/kiln|Kiln]]: The firing limit is 10 pots."
        " → [[concepts/celadon]], [[entities/stoneware]]\n"
        "\n## entities\n\n"
        "- [[entities/stoneware|Stoneware]]: Matures at cone 6. → [[concepts/kiln]]\n"
    )
    assert {change.path: change.sources for change in wiki.diff(1)}["concepts/celadon.md"] == [glazes]
    assert "Pot: any fired piece." in (pages / "_schema.md").read_text()
    kb = mx.kb("studio")
    assert {hit.source_uri for hit in kb.search("cone 6").results} >= {clay, "entities/stoneware.md"}
    assert len(kb.vaults.explore("kiln").backlinks) == 2
    after_first = snapshot(pages)

    Path("manual.md").write_bytes(MANUAL.replace(b"10", b"50"))
    chat_server.script(
        lambda request: calls(
            call("edit", KILN, f"50 pots [[{source_in(request)}]]", old=f"10 pots [[{manual}]]"), finish()
        )
    )
    [corrected] = wiki.ingest("manual.md").sources
    prompt = asked(chat_server.requests[-1])
    assert f"(an earlier version: wiki/{manual})" in prompt
    assert f"holds:\n\n- {KILN}" in prompt
    assert f"<found>\n- {KILN}" in prompt
    assert f"limit is 50 pots [[{corrected}]]" in kiln.read_text()
    assert (pages / manual).read_bytes() == MANUAL

    before = snapshot(pages)
    chat_server.script(calls(finish("50 pots [[concepts/kiln]].")))
    assert wiki.query("What is the limit?").answer == "50 pots [[concepts/kiln]]."
    assert snapshot(pages) == before
    assert wiki.query("What is the limit?", save=True).pages == [
        "answers/what-is-the-limit.md",
        "concepts/kiln.md",
    ]
    assert (pages / "answers/what-is-the-limit.md").read_text() == (
        f"# What is the limit?\n\n50 pots [[concepts/kiln]].\n\n## Sources\n\n- [[{corrected}]]\n\n"
        "## Related\n\n- [[concepts/kiln|Kiln]]\n"
    )
    assert "What is the limit?]]: 50 pots. → " in (pages / "_index.md").read_text()

    chat_server.script(calls(finish("Nothing contradicts.")))
    job = wiki.lint()
    assert (job.answer, job.pages, job.findings) == ("Nothing contradicts.", [], [])

    wiki.revert(2)
    assert f"limit is 10 pots [[{manual}]]" in kiln.read_text()
    assert "answers/what-is-the-limit" in kiln.read_text()
    assert wiki.info().pending == [corrected]
    with pytest.raises(memex.InvalidInputError, match="revert job 4 first"):
        wiki.revert(1)
    wiki.revert(4)
    assert without_log(snapshot(pages)) == without_log(after_first)
    headings = [
        re.fullmatch(r"## \[\d{4}-\d\d-\d\d \d\d:\d\d\] (\w+) \| .+", it.split("\n")[0]) for it in wiki.logs()
    ]
    assert [it[1] for it in headings] == ["ingest", "ingest", "query", "lint", "revert", "revert"]
    wiki.revert(1)
    assert (wiki.info().pages, [path.name for path in pages.iterdir() if path.is_dir()]) == (0, ["raw"])


def test_one_ingest_loses_no_entry_of_2000(wiki, pages, chat_server, mx):
    (pages / "many").mkdir()
    for number in range(2000):
        (pages / f"many/p{number}.md").write_text(f"# Page {number}\n\nAbout {number}.\n")
    (pages / ".memexignore").write_text("many/\n_*\n")  # Their search index is not the subject, and is slow.
    (pages / "_log.md").write_text(
        earlier := "".join(f"## [2026-01-01 00:00] lint | {n}\n" for n in range(2000))
    )
    chat_server.script(writes_a_page)
    wiki.ingest(uploaded=[wiki.upload("kiln.md", MANUAL)])
    entries = re.findall(r"^- \[\[([^|]+)\|", (pages / "_index.md").read_text(), re.MULTILINE)
    assert sorted(entries) == sorted(["concepts/kiln", *(f"many/p{number}" for number in range(2000))])
    assert (pages / "_log.md").read_text().startswith(earlier)
    assert len(wiki.logs(tail=5000)) == 2001
    assert len(asked(chat_server.requests[0])) < 20_000


def test_a_correction_keeps_what_a_person_wrote_and_can_be_reverted(wiki, pages, manual, chat_server):
    kiln, remarks = (
        pages / "concepts/kiln.md",
        "## My notes\n\nThe left shelf wobbles.\n\nAsk before loading.\n\n",
    )
    kiln.write_text(by_hand := kiln.read_text().replace("## Related", f"{remarks}## Related"))
    chat_server.script(corrects)
    job = wiki.ingest(uploaded=[wiki.upload("manual.md", MANUAL.replace(b"10", b"50"))])
    assert kiln.read_text() == by_hand.replace("10 pots", "50 pots").replace(manual, job.sources[0])
    assert [finding.kind for finding in job.findings] == ["hand_written"]
    wiki.revert(job.number)
    assert kiln.read_text() == by_hand


def test_a_rewritten_page_still_links_back(wiki, pages, manual, chat_server):
    (pages / "wheel.md").write_text(page("Wheel", "Spins", manual, "concepts/kiln"))
    chat_server.script(calls(finish()), corrects)
    wiki.lint()
    wiki.ingest(uploaded=[wiki.upload("manual.md", b"The limit is 50.")])
    assert re.search(r"50 pots.*Related\n\n- \[\[wheel", (pages / "concepts/kiln.md").read_text(), re.DOTALL)


def test_a_hand_written_line_stays_a_persons_when_an_agent_adds_to_it(wiki, pages, manual, chat_server):
    kiln = pages / "concepts/kiln.md"
    kiln.write_text(kiln.read_text().replace("## Related", "The shelf wobbles.\n\n## Related"))
    chat_server.script(
        calls(call("edit", KILN, "The [[kiln|shelf]] wobbles.", old="The shelf wobbles."), finish())
    )
    assert wiki.lint().pages == ["concepts/kiln.md"]
    chat_server.script(corrects)
    wiki.ingest(uploaded=[wiki.upload("manual.md", b"The limit is 50.")])
    assert kiln.read_text().count("wobbles") == 1


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_an_edit_made_during_a_job_is_merged_or_stops_it(wiki, pages, manual, chat_server, line_end):
    kiln = pages / "concepts/kiln.md"
    kiln.write_bytes(kiln.read_bytes().replace(b"\n", line_end.encode()))

    def while_editing(old, new):
        def reply(request):
            kiln.write_bytes(kiln.read_bytes().replace(old, new))
            return calls(call("edit", KILN, f"50 pots [[{source_in(request)}]]", old="10 pots"), finish())

        return reply

    chat_server.script(while_editing(b"firing limit", b"load limit"))
    job = wiki.ingest(uploaded=[wiki.upload("manual.md", b"The limit is 50.")])
    assert "that edit would be lost" in job.error
    assert b"load limit is 10" in kiln.read_bytes()
    chat_server.script(while_editing(b"# Kiln", b"# Our kiln"))
    assert wiki.ingest().status == "completed"
    assert kiln.read_bytes().startswith(f"# Our kiln{line_end * 2}The load limit is 50".encode())


def cut_off(request):
    return Reply(
        completion(f'{{"calls": [{{"tool": "write", "path": "{KILN}", "text": "# Kiln\\n\\nThe', "length")
    )


def writing(path, text):
    return lambda request: calls(
        *writes_a_page(request)["calls"][:1], call("write", path, text.format(source_in(request))), finish()
    )


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (cut_off, "cut off at its token limit"),
        (
            '{"calls": [{"tool": "write", "path": "wiki/concepts/kiln.md", "text": "# Ki',
            "not JSON, or was cut off",
        ),
        ("I am a kiln.", "not JSON"),
        ({"calls": []}, "holds no tool call"),
        (Reply({"error": {"message": "no"}}, 401), "needs a key"),
        (calls(call("glob")), "limit of 60 turns"),
        (calls(finish()), "no page cites [[raw/"),
        (writing("wiki/raw/new.md", "x"), "raw/ is read-only"),
        (writing("wiki/RAW/new.md", "x"), "change RAW/new.md"),
        (writing("wiki/../.claude.md", "x"), "outside the wiki"),
        (calls(call("read", "../.claude/key")), "outside the wiki"),
        (calls(call("grep", "/elsewhere", "text")), "outside the wiki"),
        (writing(KILN, "# Kiln\n\n## Related\n"), "concepts/kiln.md was emptied"),
        (writing("wiki/_schema.md", ""), "_schema.md was emptied"),
        (writing(KILN, "# Kiln\n\nIt is hot.\n"), "lost all of its citations"),
        (writing("wiki/a.md", "# A\n\nblah blah"), "cites no source"),
        (writing("wiki/a.md", "See [[nowhere]] [[{}]]"), "links to nowhere, which does not exist"),
        (writing("wiki/a.md", "See `raw/20260101-000000-made-up.pdf` [[{}]]"), "made-up.pdf, which does not"),
        (writing("wiki/a.md", "See [it](../.claude.md) [[{}]]"), "which does not exist"),
        (writing("wiki/a.md", "Use DB_PASSWORD=plum-7741 [[{}]]"), "looks like a secret"),
        (writing("wiki/linked/a.md", "Text [[{}]]"), "symbolic link"),
    ],
)
def test_a_bad_agent_changes_nothing_and_its_source_stays_pending(
    wiki, pages, manual, chat_server, tmp_path, reply, reason
):
    (pages / "linked").symlink_to(tmp_path / "work")
    source, _ = wiki.upload("more.md", b"More on kilns."), chat_server.script(reply)
    before = snapshot(pages.parent)
    job = wiki.ingest()
    assert (job.status, job.pages) == ("failed", [])
    assert reason in job.error
    assert snapshot(pages.parent) == before
    assert (wiki.info().pending, snapshot(tmp_path / "work")) == ([source], {})


def test_a_model_that_never_answers_times_out(chat_server, monkeypatch):
    monkeypatch.setenv("MEMEX_WIKI_TIMEOUT", "1")
    with memex.open() as mx:
        wiki = mx.wikis.create("slow")
        wiki.configure(model=chat_server.llm)
        chat_server.script(Reply(delay=100))
        assert "timed out after 1 s" in wiki.query("Anything?").error


def test_an_overload_is_waited_out_and_the_model_never_hears_of_it(wiki, pages, manual, chat_server):
    source = wiki.upload("glazes.md", b"Celadon is green.")
    written = calls(call("write", "wiki/celadon.md", page("Celadon", "It is green", source)))
    chat_server.script(written, *[error(503, "Overloaded")] * 4, error(429), calls(finish()))
    assert wiki.ingest().pages == ["celadon.md"]
    assert chat_server.requests[-1].body == chat_server.requests[-6].body


def test_a_model_is_told_of_its_slips_and_can_put_them_right(wiki, pages, manual, chat_server):
    source = wiki.upload("long.txt", b"filler " * 3000 + b"\nthe very end")
    code = page("Code", "Run it", source).replace("## Related", "```json\n[1]\n```\n\n## Related")
    last = json.dumps(calls(call("write", "code.md", code), finish()))
    chat_server.script(
        cut_off,
        cut_off,
        calls(
            call("read", source),
            call("read", source, offset=16_000),
            call("grep", text="FIRING|absent"),
            call("glob", "wiki/**/k*.md"),
            call("search", text="firing limit"),
            call("write", "wiki/Bad Name.md", "x"),
            call("write", "wiki/_index.md", "x"),
            call("edit", KILN, "x", old="not there"),
            finish(),
        ),
        calls(call("write", "wiki/code.md", page("Code", "See [[missing]]", source)), finish()),
        f"<think>{{hm}}</think>Here:\n```json\n{last}\n```",
    )
    assert wiki.ingest().pages == ["code.md"]
    assert (pages / "code.md").read_text() == code
    for told in (
        "was cut off at its token limit. Nothing was done",
        "read again with offset 16000",
        "the very end",
        f"<call>grep FIRING|absent</call>\n<result>\n{KILN}: The firing limit",
        f"<call>glob wiki/**/k*.md</call>\n<result>\n{KILN}\n",
        f"\nwiki/{manual}: ",
        "not a kebab-case path",
        "Memex writes _index.md itself",
        "occurs 0 times",
        "a call before it failed",
        "code.md links to missing",
    ):
        assert told in asked(chat_server.requests[-1])


def test_a_query_cites_or_names_a_gap_and_cannot_write(wiki, pages, manual, chat_server):
    before = snapshot(pages)
    for answer, reason in (
        ("Blue.", "cites no page and names no gap"),
        ("See [[glazes]].", "does not exist"),
    ):
        chat_server.script(calls(finish(answer)))
        assert reason in wiki.query("Which colour?", save=True).error
    chat_server.script(calls(call("write", KILN, "x")), calls(finish("## Gaps\n\nNo source on colours.")))
    job = wiki.query("Which colour?", save=True)
    assert (job.status, [finding.kind for finding in job.findings]) == ("completed", ["not_saved"])
    assert snapshot(pages) == before


def test_review_holds_changes_until_they_are_applied(wiki, pages, manual, chat_server):
    source, _ = wiki.upload("manual.md", b"The limit is 50."), chat_server.script(corrects)
    before = snapshot(pages)
    job = wiki.ingest(review=True)
    assert (job.status, snapshot(pages), wiki.info().pending) == ("review", before, [source])
    [change] = wiki.diff(job.number)
    assert ("10 pots" in change.before, "50 pots" in change.after) == (True, True)
    assert (wiki.revert(job.number).status, snapshot(pages)) == ("reverted", before)
    assert wiki.apply(job.number).status == "completed"
    assert ((pages / change.path).read_text(), wiki.info().pending) == (change.after, [])
    with pytest.raises(memex.InvalidInputError, match="applied already"):
        wiki.apply(job.number)


def test_lint_without_a_model(wiki, pages, manual):
    wiki.configure(model="")
    newer, edited = wiki.upload("manual.md", b"The limit is 50."), wiki.upload("other.txt", b"Other.")
    (pages / edited).chmod(0o600)
    (pages / edited).write_text("Tampered with.")
    (pages / "a.md").write_text(page("A", "See [[Kiln_]] and [[gone]]", edited, "concepts/kiln"))
    (pages / "b.md").write_text("# Kiln\n\nNo source.\n")
    (pages / "c.md").write_bytes("# Привет".encode("cp1251"))
    (pages / "the-wheel.md").write_text(page("Wheel", "See [[The Wheel#Top|it]], [[The Wheel]]", newer))
    job = wiki.lint()
    assert {(each.kind, each.path, each.repaired) for each in job.findings} == {
        ("broken_link", "the-wheel.md", True),
        ("one_way_link", "a.md", True),
        ("no_related", "b.md", True),
        ("broken_link", "a.md", False),
        ("orphan", "b.md", False),
        ("orphan", "the-wheel.md", False),
        ("missing_citation", "b.md", False),
        ("source_changed", "concepts/kiln.md", False),
        ("source_changed", "a.md", False),
        ("duplicate", "concepts/kiln.md", False),
        ("unreadable", "c.md", False),
    }
    assert "[[the-wheel#Top|it]], [[the-wheel|The Wheel]]" in (pages / "the-wheel.md").read_text()
    assert (pages / "concepts/kiln.md").read_text().endswith("## Related\n\n- [[a|A]]\n")
    assert wiki.lint().pages == []


def test_every_tenth_ingest_queues_a_lint(wiki, chat_server):
    chat_server.script(writes_a_page)
    for number in range(10):
        wiki.ingest(uploaded=[wiki.upload(f"topic{number}.md", b"Text.")])
    assert [(job.kind, job.status) for job in wiki.jobs(limit=2)] == [
        ("lint", "queued"),
        ("ingest", "completed"),
    ]
    assert len(wiki.jobs()) == 11
    assert wiki.revert(11).error == "it was cancelled"


def test_without_a_runner_a_job_fails_at_once_and_its_sources_are_searchable(mx, chat_server):
    wiki, kb = mx.wikis.create("bare"), mx.kb("bare")
    Path("manual.md").write_bytes(MANUAL)
    job = wiki.ingest("manual.md", write_pdf("clay.pdf", "Stoneware matures"), wait=False)
    assert (job.status, "memex wiki config bare --model" in job.error) == ("failed", True)
    assert found(kb, "firing limit")
    assert found(kb, "stoneware") == ["Stoneware matures"]
    assert {check.state for check in kb.doctor()} == {"ok"}
    wiki.configure(model=chat_server.llm)
    chat_server.script(writes_a_page)
    kb.jobs.retry()
    assert [(each.kind, each.path) for each in wiki.job(1).findings] == [("pending", job.sources[1])]
    assert wiki.info().pending == job.sources[1:]


def test_sources_are_never_overwritten_or_stored_twice(wiki, pages, manual, chat_server, data):
    assert wiki.upload("manual.md", MANUAL) == manual
    assert wiki.ingest(uploaded=[manual]).answer.startswith("Nothing new")
    versions = [wiki.upload("../../Ünï [x]#.TXT", text) for text in (b"1", b"2", b"1")]
    assert wiki.info().pending == versions
    assert [wiki.read(path) for path in versions] == [b"1", b"2", b"1"]
    assert all(re.fullmatch(r"raw/[\d.-]+ünï-x\.txt", path) for path in versions)
    assert not (pages / versions[0]).stat().st_mode & 0o222

    assert b"[REDACTED]" in wiki.read(
        wiki.upload("env.md", b"DB_PASSWORD=plum-7741 ./migrate", trust="agent")
    )
    with pytest.raises(memex.NotAllowedError, match="secret"):
        wiki.upload("env.pdf", write_pdf("env.pdf", "DB_PASSWORD=plum-7741").read_bytes(), trust="agent")
    assert files_holding(data, "plum-7741") == []

    picture = wiki.upload("photo.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
    assert f"reads only text: {picture} is binary" in wiki.ingest(uploaded=[picture]).error
    count = wiki.info().sources
    for bad, cause in ((["env.pdf", "absent.md"], "does not exist"), (["env.pdf", "empty.md"], "is empty")):
        Path("empty.md").touch()
        with pytest.raises(memex.MemexError, match=cause):
            wiki.ingest(*bad)
    assert wiki.info().sources == count


def test_files_of_one_name_are_not_versions_of_one_source(wiki):
    long = "minutes-of-the-meeting-" * 3
    for name in ("notes/a/readme.md", "notes/b/readme.md", f"notes/{long}1.md", f"notes/{long}2.md"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(name)
    first = wiki.ingest("notes", wait=False).sources
    assert (len(first), wiki.ingest("notes", wait=False).sources) == (4, first)
    assert set(wiki.ingest("notes/a/readme.md", "notes/b/readme.md", wait=False).sources) < set(first)


def test_a_sources_secret_is_not_sent_to_the_provider(wiki, chat_server):
    source = wiki.upload("setup.md", b"Run DB_PASSWORD=plum-7741 ./migrate")
    chat_server.script(calls(call("read", source), call("search", text="migrate")), writes_a_page)
    assert wiki.ingest().status == "completed"
    sent = asked(chat_server.requests[-1])
    assert (sent.count("./migrate"), "plum-7741" in sent) == (2, False)


@pytest.mark.parametrize(
    ("encoding", "line_end"),
    [("utf-8-sig", "\r\n"), ("utf-8", "\r"), ("utf-16", "\r\n"), ("utf-16-be", "\n")],
)
def test_files_are_read_and_written_back_as_people_saved_them(
    wiki, pages, manual, chat_server, encoding, line_end
):
    def saved(text):
        return text.replace("\n", line_end).encode(encoding)

    kiln = "---\nup: x\n---\n" + page("Le four é", "The firing limit is 10 pots", manual)
    texts = {path: (pages / path).read_text("utf-8") for path in ("_schema.md", "_log.md")}
    for path, text in (texts | {"concepts/kiln.md": kiln}).items():
        (pages / path).write_bytes(saved(text))
    source = wiki.upload("manual.md", saved("The limit is now 50 é.\n"))
    corrected = kiln.replace("10 pots", "50 pots").replace(manual, source)
    chat_server.script(calls(call("read", source)), calls(call("write", KILN, corrected), finish()))
    job = wiki.ingest()
    assert all(part in asked(chat_server.requests[-1]) for part in ("now 50 é.", texts["_schema.md"].strip()))
    assert (pages / "concepts/kiln.md").read_bytes() == saved(corrected)
    assert "kiln|Le four é]]: The firing limit is 50 pots.\n" in (pages / "_index.md").read_text("utf-8")
    assert (pages / "_log.md").read_bytes() == saved(f"{texts['_log.md']}\n{wiki.logs()[-1]}\n")
    wiki.revert(job.number)
    assert (pages / "concepts/kiln.md").read_bytes() == saved(kiln)


@pytest.mark.parametrize("path", [".claude.md", "wiki/_schema.md"])
def test_a_file_in_a_code_page_is_named_and_locks_nobody_out(mx, wiki, pages, path, caplog):
    (pages.parent / path).write_bytes("# Правила".encode("cp1251"))
    source = wiki.upload("menu.txt", "Кафе в девять".encode("cp1251"))
    assert caplog.messages[-1].endswith(f"{source}: not valid UTF-8 or Windows-1252; save it as UTF-8")
    assert re.search(f"{Path(path).name}.*save it as.* UTF-8$", wiki.query("Anything?").error)
    assert [info.id for info in mx.wikis.list()] == ["studio"]


@pytest.mark.parametrize(("commit", "expected"), [(0, b"new"), (1, b"old")])
def test_a_journal_is_undone_only_if_it_is_ahead_of_the_database(wiki, pages, commit, expected):
    (pages / "a.md").write_bytes(b"new")
    before, after = (hashlib.sha256(data).hexdigest() for data in (b"old", b"new"))
    step = {"path": "a.md", "before": before, "after": after, "originals": {}}
    (journal := pages.parent / ".work/journal").mkdir()
    (journal / "0.old").write_bytes(b"old")
    (journal / "plan.json").write_text(json.dumps({"format": 1, "commit": commit, "steps": [step]}))
    with memex.open() as again:
        assert again.wikis.get("studio").read("a.md") == expected
    assert not journal.exists()


def test_a_journal_of_format_1_is_undone(wiki, pages):
    (pages / "a.md").write_bytes(b"new")
    step = {"path": "a.md", "before": "caf\xc3\xa9", "after": "new"}
    (pages.parent / ".work/journal.json").write_text(json.dumps({"format": 1, "commit": 1, "steps": [step]}))
    with memex.open() as again:
        assert again.wikis.get("studio").read("a.md") == "café".encode()


def test_a_job_that_must_be_tried_again_is_not_overtaken(wiki, monkeypatch):
    started, real = [], pipeline.run

    def busy_at_first(site, number):
        started.append(number)
        if started == [1]:
            raise memex.StorageError("the disk is busy")
        real(site, number)

    monkeypatch.setattr(pipeline, "run", busy_at_first)
    monkeypatch.setattr("memex.jobs.worker.BACKOFF", times.SECOND // 5)
    wiki.lint(wait=False)
    wiki.lint()
    assert started == [1, 1, 2]


def test_the_real_tiny_model_fails_cleanly(ollama, monkeypatch):
    monkeypatch.setenv("MEMEX_WIKI_TURNS", "3")
    monkeypatch.setenv("MEMEX_PROVIDER_TIMEOUT", "900")
    brief = ChatOptions("ollama", reply_tokens=(100, 100))  # It may ramble for minutes.
    monkeypatch.setitem(PROVIDERS, "ollama", dataclasses.replace(PROVIDERS["ollama"], chat=brief))
    with memex.open() as mx:
        wiki = mx.wikis.create("tiny")
        wiki.configure(model=f"ollama/{ollama.chat_model}@{ollama.url}")
        source = wiki.upload("manual.md", MANUAL)
        before = snapshot(wiki.info().path)
        job = wiki.ingest()
        assert job.status == "failed"
        assert re.search("work was refused|cut off|no tool call|limit of 3 turns", job.error)
        assert (snapshot(wiki.info().path), wiki.info().pending) == (before, [source])


def test_a_question_or_title_is_only_words_in_the_log_and_the_index(wiki, pages, manual, chat_server):
    words = "Hot? <img src=x> ![](http://example.com/a.png) \x1b[2J"
    (pages / "concepts/odd.md").write_text(f"# {words}\n\n{words}\n")
    chat_server.script(calls(finish("Ten pots [[concepts/kiln]].")))
    assert wiki.query(words, save=True).status == "completed"
    for name in ("_log.md", "_index.md"):
        text = (pages / name).read_text()
        assert "Hot? &lt;img src=x>" in text
        assert not re.search(r"<img|!\[\]|\x1b", text)
