"""What pages claim: flagged contradictions, citations, and what the model is shown of them."""

import pytest

import memex
from memex.wiki import claims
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
    assert claims.flags_in(f"# Kiln\n\n{no_flags}{flag}\n") == ["Ten. Fifty."]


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
    with memex.open(read_only=True) as reader:
        [flagged] = reader.kb("studio").wiki.contradictions()
        assert "**Contradiction:**" in reader.kb("studio").read(flagged.uri).content
        (pages / "concepts/kiln.md").write_text(page("Kiln", "It takes 50 pots", manual))
        assert reader.kb("studio").wiki.contradictions() == []
