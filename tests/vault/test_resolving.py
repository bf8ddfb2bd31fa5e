import pytest

from memex.vault.links import Resolver

FILES = [
    *("Note.md", "a/Note.md", "a/v1.2 plan.md", "a/pic.png", "x/y/foo/bar.md", "Cafe\u0301.md"),
    *("work/Plan.md", "hobby/Plan.md", "work/old/Plan.md", "a/Deep.md", "b/c/Deep.md", "Twin.md", "twin.md"),
]


@pytest.mark.parametrize(
    ("target", "source", "paths"),
    [
        ("note", "a/here.md", ["Note.md"]),
        ("./Note", "a/here.md", ["a/Note.md"]),
        ("../Note.md", "a/here.md", ["Note.md"]),
        ("../../Note", "a/here.md", []),
        ("A\\note", "here.md", ["a/Note.md"]),
        ("v1.2\u00a0plan", "here.md", ["a/v1.2 plan.md"]),
        ("pic.png", "here.md", ["a/pic.png"]),
        ("pic", "here.md", []),
        ("foo/bar", "here.md", ["x/y/foo/bar.md"]),
        ("oo/bar", "here.md", []),
        ("/foo/bar", "here.md", []),
        ("Caf\u00e9", "here.md", ["Cafe\u0301.md"]),
        ("Plan", "work/here.md", ["work/Plan.md"]),
        ("Plan", "here.md", ["work/Plan.md", "hobby/Plan.md"]),
        ("Deep", "here.md", ["a/Deep.md"]),
        ("Deep", "b/here.md", ["b/c/Deep.md"]),
        ("twin", "here.md", ["twin.md"]),
        ("TWIN", "here.md", ["Twin.md", "twin.md"]),
        ("", "here.md", ["here.md"]),
    ],
)
def test_a_link_resolves_as_in_obsidian(target, source, paths):
    assert Resolver(FILES).resolve(target, source) == paths
