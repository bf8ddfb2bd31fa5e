"""With the real model."""

from memex.models import cache
from tests.helpers import start_python
from tests.vault.files import write


def test_search_and_similar_notes_go_by_meaning(kb, root):
    write(
        root,
        {
            "Dogs.md": "Puppies need daily walks and obedience training. [[Leashes]]",
            "Leashes.md": "A short lead keeps a hound close on a walk.",
            "Cats.md": "Kittens are pets that need feeding and play.",
            "Taxes.md": "File the annual return before April.",
        },
    )
    first = kb.vaults.search("paying the revenue service", vault=root)
    assert (first.notes[0].path, first.partial) == ("Taxes.md", False)
    similar = kb.vaults.explore("Dogs", vault=root).similar
    assert [note.path for note in similar] == ["Cats.md", "Taxes.md"]
    assert 0 < similar[0].distance < similar[1].distance
    cache.free_idle(0)
    assert not cache._loaded
    assert kb.vaults.search("paying the revenue service", vault=root).notes[0].path == "Taxes.md"


def test_only_an_edited_passage_is_embedded_again(kb, root):
    sections = [f"# Part {number}\n\nThe {number}th paragraph of [[Long]]." for number in range(4)]
    write(root, {"Long.md": "\n\n".join(sections)})
    kb.vaults.add(root)
    address = kb.describe("Long.md").uri
    (root / "Long.md").touch()
    assert kb.vaults.add(root, wait=False).pending == 0
    (root / "sub").mkdir()
    (root / "Long.md").rename(root / "sub/Other.md")
    assert kb.vaults.add(root, wait=False).pending == 0
    write(root, {"sub/Other.md": "\n\n".join(sections).replace("2th", "second")})
    assert kb.vaults.add(root, wait=False).pending == 1
    assert kb.describe("sub/Other.md").uri == address


def test_without_semantics_no_model_library_is_imported(no_model, root):
    write(root, {"A.md": "quartz", "B.md": "quartz"})
    code = """
import sys, memex
vaults = memex.open().kb().vaults
vaults.add(sys.argv[1])
found = vaults.search("quartz")
similar = vaults.explore("A").similar
print(len(found.notes), similar, {"numpy", "onnxruntime", "tokenizers"} & set(sys.modules))
print(found.info)
"""
    counts, info = start_python(code, root).communicate()[0].splitlines()
    assert counts == "2 [] set()"
    assert "only keywords" in info
