import base64
import hashlib
import json
import random
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memex.text.chunking import MAX_TOKENS, split
from memex.text.secrets import redact
from memex.text.tokens import count_tokens, fitting_length


def paragraph(number, sentences=6):
    return " ".join(f"Paragraph {number} makes its point number {n} rather slowly." for n in range(sentences))


def texts(text, **options):
    return [text[chunk.start : chunk.end] for chunk in split(text, **options)]


def test_sections_follow_headings():
    text = "Intro\n\n# A\n## B\nb text\n\n```\n# not a heading\n```\n\n## C\nc text\n\nD\n===\nd text\n"
    assert [chunk.section for chunk in split(text)] == ["", "A > B", "A > C", "D"]
    assert "# not a heading" in texts(text)[1]


def test_front_matter_is_no_heading():
    assert [chunk.section for chunk in split("---\ntags: ops\n---\nBody")] == [""]


def test_a_fence_that_fits_stays_whole():
    fence = "```python\n" + "\n\n".join(f"value_{n} = compute({n})" for n in range(40)) + "\n```"
    assert any(
        fence in passage for passage in texts("\n\n".join([paragraph(1, 12), fence, paragraph(2, 12)]))
    )


def test_long_prose_breaks_after_sentences_near_the_target():
    passages = texts(paragraph(1, 200))
    assert all(passage.endswith("slowly.") for passage in passages)
    assert all(170 <= count_tokens(passage) <= 260 for passage in passages[:-1])


def test_an_edit_changes_only_its_own_passage():
    paragraphs = [paragraph(n) for n in range(30)]
    before = texts("\n\n".join(paragraphs))
    paragraphs[3] = paragraph(99, 13)
    after = texts("\n\n".join(paragraphs), earlier=before)
    assert len(set(after) - set(before)) == 1


NOISE = random.Random(0).randbytes(3001)
BASE64, WRAPPED = base64.b64encode(NOISE).decode(), base64.encodebytes(NOISE).decode()
SVG = '<svg viewBox="0 0 9 9">\n<svg><g/></svg>\n\n' + '<path d="M0 0 L9 9"/>\n' * 30 + "</svg>"
BLOBS = {
    "one line": BASE64,
    "for URLs": base64.urlsafe_b64encode(NOISE).decode(),
    "hexadecimal": NOISE.hex(),
    "wrapped": WRAPPED,
    "wrapped by Windows": WRAPPED.replace("\n", "\r\n"),
    "quoted": "> " + WRAPPED.replace("\n", "\n> "),
    "in JSON": json.dumps(WRAPPED.splitlines(keepends=True), indent=4),
    "in a fence": f"```\n{WRAPPED}```",
    "redacted": redact(f"data:image/png;base64,{BASE64}"),
    "wrapped and redacted": redact(WRAPPED),
    "a small data URI": f"![](data:image/png;base64,{BASE64[:40]})",
    "a data URI in a fence": f"```\ndata:font/woff2;charset=utf-8;base64,{BASE64}\n```",
    "SVG": SVG,
    "SVG in a URI": "![](data:image/svg+xml,%3Csvg%20viewBox='0%200%209%209'%3E%3Cg%2F%3E%3C%2Fsvg%3E)",
    "Excalidraw": '%%\n# Drawing\n```json\n{\n\t"type": "excalidraw",\n\t"elements": []\n}\n```\n%%',
    "compressed Excalidraw": f"%%\n## Drawing\n```compressed-json\n{BASE64[:256]}\n\n{BASE64[:9]}\n```\n%%",
}


@pytest.mark.parametrize("code", [False, True])
@pytest.mark.parametrize("name", BLOBS)
def test_a_blob_is_in_no_passage(name, code):
    kept = " ".join(texts(f"Before\n\n{BLOBS[name]}\n\nAfter", code=code))
    assert "".join(filter(str.isalnum, kept)) == "BeforeAfter"


@pytest.mark.parametrize(
    "text",
    [
        f"My public key is ssh-rsa {BASE64[:716]} wren@laptop",
        "\n".join(hashlib.sha256(bytes(number)).hexdigest() for number in range(20)),
        f"A drawing opens with `<svg>`. {paragraph(1)} It ends with `</svg>`.",
        "Write data:image/png;base64, and then the bytes.",
        "-" * 900,
        "\n".join(f"STUDIO/{'KILN_' * number}/LOG" for number in range(12, 30)),
    ],
    ids=["a key", "hashes", "about SVG", "about URIs", "a rule", "paths"],
)
def test_what_only_resembles_a_blob_is_kept(text):
    assert "".join("".join(texts(text)).split()) == "".join(text.split())


FRAGMENTS = [
    "word ",
    "Stop. ",
    "\n",
    "\n\n",
    "\r\n",
    "# H\n",
    "```\n",
    "数据库",
    "x" * 700,
    "- item\n",
    " " * 300,
    "1,",
    "\x0c",
]


@given(st.lists(st.tuples(st.sampled_from(FRAGMENTS), st.integers(1, 90)), max_size=12), st.booleans())
def test_passages_are_bounded_ordered_and_lose_nothing(runs, code):
    text = "".join(fragment * times for fragment, times in runs)
    chunks = split(text, code=code)
    passages = [text[chunk.start : chunk.end] for chunk in chunks]
    assert "".join("".join(passages).split()) == "".join(text.split())
    assert all(0 < count_tokens(passage) <= MAX_TOKENS for passage in passages)
    assert all(first.end <= second.start for first, second in pairwise(chunks))


@given(st.text(max_size=200), st.integers(0, 60))
def test_what_fits_is_within_the_budget(text, budget):
    assert count_tokens(text[: fitting_length(text, budget)]) <= budget
