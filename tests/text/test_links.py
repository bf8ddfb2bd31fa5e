import pytest
from hypothesis import given
from hypothesis import strategies as st

from memex.text.decoding import as_saved
from memex.text.markdown import read_markup


@pytest.mark.parametrize(
    ("text", "targets"),
    [
        (
            "[[A]] [[b/B.md|shown]] ![[c.png|100]] [[ D #Part#Sub]] [[E#^id]]",
            ["A", "b/B.md", "c.png", "D", "E"],
        ),
        ("| x |\n|---|\n| [[A\\|shown]] |", ["A"]),
        ("[[#Heading]] [x](#heading) [[]] [[|x]]", ["", ""]),
        (
            '[x](My%20Note.md#Part) ![](<My Note.md>) [x](A+B.md "title")',
            ["My Note.md", "My Note.md", "A+B.md"],
        ),
        (
            "[x](Plan%20(old).md) [![alt](a.png)](B.md) [`code`](C.md)",
            ["Plan (old).md", "a.png", "B.md", "C.md"],
        ),
        ("[x](https://example.org/A.md) [x](mailto:a@example.org) list](A.md) \\[x](B.md)", []),
        ("[id]: sub/A.md\n[web]: https://example.org/A.md\n[Wren]: hello\n[^1]: [[B]]", ["sub/A.md", "B"]),
        ("`[[A]]` ``a ` [[B]]`` \\[\\[C]] \\[[D]] $[[1]]$ $$\n[[2]]\n$$", []),
        ("It costs $5 in [[A]] and $10 in [[B]]", ["A", "B"]),
        ("a ` here\n\n[[A]]\n\nand ` there\n- ` [[B]]\n- `", ["A", "B"]),
        ("````\n```\n[[A]]\n```\n````\n[[B]]\n~~~\n[[C]]", ["B"]),
        ("> [!note]\n> ```\n> [[A]]\n> ```\n> [[B]]\n\n    [[C]]\n\n- x\n    - [[D]]", ["B", "D"]),
        ("<details>\n```\n[[A]]\n```\n[[B]]</details>", ["B"]),
        ("%% [[A]] %% <!-- [[B]] --> [[[C]]] [[D [old] notes]]", ["A", "B", "C", "D [old] notes"]),
        (
            "---\nup: '[[Wren''s]]'\nsee:\n    - \"[[Caf\\u00e9]]\"\n    - [[B]]\n---\n",
            ["Wren's", "Café", "B"],
        ),
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_links(text, targets, line_end):
    assert [link.target for link in read_markup(text.replace("\n", line_end)).links] == targets


@pytest.mark.parametrize(
    ("text", "tags"),
    [
        ("#a #A #in/box, #y1984 #1984 #日本語。続き #🙂", ["a", "in/box", "y1984", "日本語", "🙂"]),
        ("# Title\nC# url#part `#code` \\#no [[A #Part]]\n```\n#fenced\n```", []),
        ("---\ntags: [no, '#b', 2024]\nabout: x #c\n---\n#d #B", ["no", "b", "2024", "d"]),
        ("---\nTag: a, b c\n---\n", ["a", "b", "c"]),
        ('---\n{"tags": ["\\ud83d\\ude42"]}\n---\n', ["🙂"]),
        ("---\ntags:\naliases: null\n---\n", []),
    ],
)
def test_tags(text, tags):
    assert read_markup(text).tags == tags


@pytest.mark.parametrize(
    "yaml", ["title: Plan: two", "- a list", "a: " + "[" * 600, "a: \x01", "a: *nowhere"]
)
def test_broken_properties_are_named_and_the_body_is_read(yaml):
    markup = read_markup(f"---\n{yaml}\n---\n[[A]] #b")
    assert markup.properties.problem
    assert ([link.target for link in markup.links], markup.tags) == (["A"], ["b"])


@given(st.lists(st.sampled_from([*"[]()`$#|\\<>\"'\n\r\t a", "[[", "]]", "---\n", "](", "```"])).map("".join))
def test_any_text_gives_links_in_order_and_apart(text):
    bounds = [bound for link in read_markup(text).links for bound in (link.start, link.end)]
    assert bounds == sorted(bounds)


@given(st.sampled_from([b"", b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff", b"a\0b\0c\0d\0"]), st.binary())
def test_any_bytes_survive_an_edit_that_changes_nothing(start, rest):
    saved = as_saved(start + rest)
    assert saved.encode(saved.text) == start + rest
