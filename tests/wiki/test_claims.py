"""What pages claim: flagged contradictions, citations, and what the model is shown of them."""

import pytest

import memex
from memex.domain import settings
from memex.wiki import claims
from memex.wiki.pages import Page, Pages
from tests.ingest.test_documents import write_pdf
from tests.wiki.agents import asked, call, calls, finish, page, source_in

KILN = "wiki/concepts/kiln.md"


@pytest.mark.parametrize(
    "flag",
    [
        "> **Contradiction:** Ten [[raw/a.md]].\n> Fifty [[raw/b.md]].\n\nMore.",
        "> **Contradiction**: Ten [[raw/a.md]]. Fifty [[raw/b.md]].\n## Next\nMore.",
        "> **Contradiction:**\n\n- Ten [[raw/a.md]].\n- Fifty [[raw/b.md]].\n\nMore.",
        "> **CONTRADICTION:**\n>\n> - Ten [[raw/a.md]].\n> - Fifty [[raw/b.md]].",
        "- **Contradiction** Ten [[raw/a.md]]. Fifty [[raw/b.md]].",
        "> ⚠️ contradiction: Ten. Fifty.",
        "> [!warning] Contradiction\n> Ten [[raw/a.md]]. Fifty [[raw/b.md]].",
    ],
)
def test_a_flag_is_read_however_it_is_marked(flag):
    no_flags = "Contradiction is rare.\n\n```\n> **Contradiction:** an example\n```\n\n"
    assert Page("kiln.md", f"# Kiln\n\n{no_flags}{flag}\n").contradictions == ["Ten. Fifty."]


def test_a_flagged_contradiction_stays_in_sight_until_it_is_deleted(
    cli, mx, wiki, pages, manual, chat_server
):
    def flags(request):
        flag = f"> **Contradiction:** 10 pots [[{manual}]], or 50 [[{source_in(request)}]].\n\n## Related"
        return calls(call("edit", KILN, flag, old="## Related"), finish())

    chat_server.script(flags, calls(finish()))
    job = wiki.ingest(uploaded=[wiki.upload("leaflet.md", b"Contradiction: the limit is 50.")])
    told = "concepts/kiln.md: 10 pots, or 50."
    assert [(found.kind, found.path) for found in job.findings] == [("contradiction", "concepts/kiln.md")]
    assert "Contradiction in [[concepts/kiln]]: 10 pots, or 50." in wiki.logs()[-1]
    assert "10 pots. (flags a contradiction)" in (pages / "_index.md").read_text()
    assert told in cli("wiki", "status", "studio")
    assert told in cli("lint", "--kb", "studio")
    assert [problem.text for problem in mx.kb("studio").review.lint()] == [told]
    assert mx.kb("studio").review.lint(folder="entities") == []
    assert [found.kind for found in wiki.lint().findings] == ["contradiction"]
    assert f"contradiction: wiki/{told}" in asked(chat_server.requests[-1])
    with memex.Memex(settings.load(), channel="python", read_only=True) as reader:
        [flagged] = reader.kb("studio").wiki.contradictions()
        assert "**Contradiction:**" in reader.kb("studio").read(flagged.uri).content
        (pages / "concepts/kiln.md").write_text(page("Kiln", "It takes 50 pots", manual))
        assert reader.kb("studio").wiki.contradictions() == []


def test_claims_that_cite_nothing():
    text = """---
status: a property that is no claim
---
# Sync in 2026

Sync keeps the notes of several devices
alike [[raw/a.md]].
Moving region costs $15.

It has these plans [[raw/a.md]]:

- Standard, with 1 GB
- Plus, with 10 GB

See [[concepts/regions|Regions]].

```
limit = 5 megabytes a file
```

<!-- A comment that says nothing true. -->

| The name of the plan | Its price |
|---|---|
| Standard | $4 [[raw/a.md]] |
| Plus | $8 |

1. Each [[concepts/vault|vault]] has a key of its own.
2. The key never leaves the device [[concepts/keys]].

同步服务不保留已删除的文件。

## Related

- [[concepts/regions|Regions]]: where the servers stand
"""
    assert claims.uncited(text) == [
        "Moving region costs $15.",
        "| Plus | $8 |",
        "1. Each [[concepts/vault|vault]] has a key of its own.",
        "同步服务不保留已删除的文件。",
    ]


def test_an_agents_uncited_claim_is_reported_but_not_a_persons(wiki, pages, manual, chat_server):
    kiln = pages / "concepts/kiln.md"
    kiln.write_text(kiln.read_text().replace("## Related", "The left shelf wobbles.\n\n## Related"))
    source = wiki.upload("prices.md", b"A firing costs $9.")
    added = f"A firing costs $9 [[{source}]].\n\nA new shelf costs $15.\n\n## Related"
    chat_server.script(calls(call("edit", KILN, added, old="## Related")), calls(finish()))
    [finding] = wiki.ingest().findings
    assert (finding.kind, finding.detail) == (
        "uncited_claim",
        'no source is cited for "A new shelf costs $15."',
    )
    assert 'cite a source for "A new shelf costs $15.", or' in asked(chat_server.requests[-1])
    wiki.configure(model="")
    assert wiki.lint().findings == [finding]


def test_a_citation_must_point_at_a_place_that_exists(mx, wiki, pages, manual):
    notes = wiki.upload(
        "notes.md", "# Glazes\n## What's C# (é)?\nGreen. ^tint\n```\n# Code\n```".encode("utf-16")
    )
    plain, html = (
        wiki.upload("a.txt", b"Safety\r\n\r\nWear gloves."),
        wiki.upload("a.html", b"<h2>Hours</h2>9"),
    )
    pdf = wiki.upload("clay.pdf", write_pdf("clay.pdf", "Stoneware").read_bytes())
    good = (
        f"[[{notes}#glazes|x]] [[{notes}#Glazes#What's C (é)]] [[{notes}#What's C# (é)?\\|x]]"
        f" [[{notes}#^tint]] [x]({notes}#whats-c-%C3%A9) [x](<{manual}#Kiln manual>) [[{plain}#Safety]]"
        f" [[{html}#Hours]] [[{pdf}#page=1]] [[kiln#Related]] [[#Own]] `[[kiln#Example]]`"
        " [x](https://example.com/#end)"
    )
    bad = [f"{notes}#Code", f"{notes}#Green", f"{notes}#^hue", f"{notes}#Glazes#Blue", f"{plain}#Gloves"]
    bad += [f"{pdf}#page=2", "kiln#Prices", "#Other"]
    wiki.configure(model="")
    (pages / "own.md").write_text(
        f"# Own\n\n{good} {' '.join(f'[[{link}]]' for link in bad)} [x]({html}#days)"
    )
    assert [found.detail for found in wiki.lint().findings if found.kind == "broken_link"] == [
        f"{link} does not exist" for link in (*bad, f"{html}#days")
    ]


def test_an_invented_heading_is_sent_back_with_the_text_to_repair(wiki, pages, manual, chat_server):
    kiln = pages / "concepts/kiln.md"
    kiln.write_text(kiln.read_text().replace(manual, f"{manual}#From an earlier release"))
    source = wiki.upload("more.md", b"# Shelves\n\nThere are three.")
    added = f"It has three shelves [[{source}#Seven shelves]].\n\n## Related"
    chat_server.script(
        calls(call("edit", KILN, added, old="## Related"), finish()),
        calls(call("edit", KILN, "#Shelves", old="#Seven shelves"), finish()),
    )
    job, told = wiki.ingest(), asked(chat_server.requests[-1])
    assert (job.status, job.usage.calls, job.usage.refused) == ("completed", 2, 1)
    assert added in told
    assert ("#Seven shelves, but that file has no such heading" in told, "release, but" in told) == (
        True,
        False,
    )

    chat_server.script(calls(finish("Three [[kiln#Shelves]].")))
    job = wiki.query("How many shelves?")
    assert ("cites kiln#Shelves, which does not exist" in job.error, job.usage.refused) == (True, 3)
    assert "Three [[kiln#Shelves]]." in asked(chat_server.requests[-1])


SYNC = """# Sync

Sync keeps notes alike on several devices [[raw/intro.md]].

Servers stand in four regions [[raw/regions.md]]. \
Sync encrypts notes with AES-256 ([[raw/keys.md]], [[raw/audit.md]]).

Its plans [[raw/plans.md]]:

- Standard costs $4 a month.

## Related

- [[plans|Plans and what they cost]]
"""


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("Sync uses AES-256 to encrypt your notes [[sync]].", ["keys", "audit"]),
        ("It costs $4 [[sync]].\n\n## Gaps\n\nWhich regions the servers stand in.", ["plans"]),
        ("There are four regions, and Standard costs $4 a month [[sync]].", ["plans", "regions"]),
        ("It is audited [[raw/audit.md]]. See [[sync]].", ["audit"]),
    ],
)
def test_a_saved_answer_lists_only_the_sources_that_support_it(answer, expected):
    wiki = Pages(
        [f"raw/{name}.md" for name in ("intro", "regions", "keys", "audit", "plans")], {"sync.md": SYNC}
    )
    assert claims.supporting_sources(wiki, answer) == [f"raw/{name}.md" for name in expected]


def test_a_query_is_shown_the_matching_claims_and_no_way_to_write(cli, wiki, pages, manual, chat_server):
    (pages / "sync.md").write_text(SYNC)
    chat_server.script(calls(call("search", text="encryption")), calls(finish("$4 [[sync]].")))
    job = wiki.query("What does Standard cost?")
    rules, prompt = (message["content"] for message in chat_server.requests[-1].body["messages"])
    assert "<found>\n- wiki/sync.md: Standard costs $4 a month.\n" in prompt
    assert "<result>\nwiki/sync.md: Sync encrypts notes with AES-256.\n" in prompt
    assert [word for word in ("`write`", "`edit`", "# Pages", "`read`") if word in rules] == ["`read`"]
    assert job.usage.input_tokens > 1000 > job.usage.output_tokens > 0
    assert cli("wiki", "status", "studio", job.number, "--json")["usage"]["calls"] == 2


def test_a_running_job_shows_how_far_it_is(wiki, manual, chat_server):
    def looks(_):
        seen.append(wiki.job(2))
        return calls(finish("Ten [[kiln]]."))

    seen = []
    chat_server.script("nonsense", calls(call("read", KILN)), looks)
    wiki.query("How many?")
    [job] = seen
    assert (job.status, job.usage.calls, job.usage.refused, job.usage.step) == (
        "running",
        2,
        1,
        f"read {KILN}",
    )
