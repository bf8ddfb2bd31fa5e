"""Seeded vaults of nested folders, equal titles and odd names. The generator knows where each link leads."""

import posixpath
import random

import pytest

from memex.text.decoding import as_saved
from memex.text.markdown import read_markup
from memex.vault.links import Resolver
from memex.vault.rename import Rename
from tests.vault.files import snapshot, write

FOLDERS = ["", "a/", "b/", "a/b/", "a/b/c d/", "Ünï/"]
TITLES = [
    "Plan",
    "Planning",
    "v1.2 plan",
    "Wren's",
    "50% (off)",
    "a+b & c",
    "東京",
    "Cafe\u0301",
    "$5 {x}",
    "🙂",
]


def link_to(chance, source, path, is_unique):
    stem, relative = path.removesuffix(".md"), posixpath.relpath(f"/{path}", posixpath.dirname(f"/{source}"))
    relative = relative if relative.startswith("../") else f"./{relative}"
    target = chance.choice([stem, path, f"/{stem}", relative, *[posixpath.basename(stem)] * 3 * is_unique])
    encoded = target.replace("%", "%25").replace(" ", "%20")
    return chance.choice(
        [
            *(form.format(target) for form in ("[[{}]]", "![[{}#^b1]]", "[[{}#Plan|Plan]]", "[[{}\\|x]]")),
            f"[Plan]({encoded}#Plan)",
            f"[x](<{target.replace('%', '%25')}>)",
        ]
    )


def generate(chance):
    paths = sorted({f"{chance.choice(FOLDERS)}{chance.choice(TITLES)}.md" for _ in range(9)})
    names = list(map(posixpath.basename, paths))
    files, meant = {}, {}
    for source in paths:
        meant[source] = chance.choices(paths, k=4)
        first, *rest = (
            link_to(chance, source, each, names.count(posixpath.basename(each)) == 1)
            for each in meant[source]
        )
        quoted = first.replace("'", "''")
        text = f"---\nup: '{quoted}'\n---\n" + "\n\n".join(rest) + f"\n\n`{first}`\n```\n{first}\n```"
        text = text.replace("\n", chance.choice(["\n", "\r\n"]))
        files[source] = text.encode(chance.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16"]))
    return files, meant


def assert_links_lead(root, meant, old, new):
    files = snapshot(root)
    resolver = Resolver(files)
    for source, targets in meant.items():
        here = new if source == old else source
        links = read_markup(as_saved(files[here]).text).links
        assert [resolver.resolve(link.target, here) for link in links] == [
            [new if target == old else target] for target in targets
        ]


def without_targets(data):
    text = as_saved(data).text
    for link in reversed(read_markup(text).links):
        text = text[: link.start] + text[link.end :]
    return text


@pytest.mark.parametrize("seed", range(12))
def test_renaming_and_renaming_back_restores_every_byte(root, seed):
    files, meant = generate(random.Random(seed))
    write(root, files)
    for old in files:
        new = posixpath.join(posixpath.dirname(old), "It's 100% (new) v2.0.md")
        Rename(str(root), old, new).apply()
        assert_links_lead(root, meant, old, new)
        Rename(str(root), new, old).apply()
        assert snapshot(root) == files


@pytest.mark.parametrize("seed", range(12))
def test_moves_among_namesakes_change_only_the_form_of_links(root, seed):
    chance = random.Random(seed)
    files, meant = generate(chance)
    write(root, files)
    free = [path for folder in FOLDERS for title in TITLES if (path := f"{folder}{title}.md") not in files]
    for old in files:
        new = chance.choice(free)
        Rename(str(root), old, new).apply()
        assert_links_lead(root, meant, old, new)
        Rename(str(root), new, old).apply()
        assert_links_lead(root, meant, old, old)
    restored = snapshot(root)
    assert {path: without_targets(restored[path]) for path in restored} == {
        path: without_targets(files[path]) for path in files
    }
