from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from memex.text.chunking import MAX_TOKENS, split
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
