import pytest

import memex
from tests.helpers import start_python

pytestmark = pytest.mark.usefixtures("no_model")


def test_only_the_default_is_made_on_first_use(mx):
    with pytest.raises(memex.NotFoundError, match="memex kb create work"):
        mx.kb("work")
    mx.kb()
    mx.create_kb("Work", description="The day job", model="minilm")
    assert [(kb.id, kb.description, kb.model) for kb in mx.list_kbs()] == [
        ("Work", "The day job", "minilm"),
        ("default", None, "granite-small-r2"),
    ]
    with pytest.raises(memex.InvalidInputError, match="'Work' already exists"):
        mx.create_kb("WORK")
    mx.delete_kb("work")
    with pytest.raises(memex.NotFoundError, match="was deleted at"):
        mx.kb("work")


def test_the_database_is_a_folder_of_any_name(tmp_path):
    with memex.open(tmp_path / "memory.db") as mx:
        mx.kb().store("kept")
    assert (tmp_path / "memory.db" / "kb" / "default.db").exists()
    with pytest.raises(memex.InvalidInputError, match="is a file"):
        memex.open(tmp_path / "memory.db" / "control.db")


def test_a_closed_memex_says_so():
    with memex.open() as mx:
        kb = mx.kb()
    with pytest.raises(memex.StorageError, match="closed"):
        kb.store("late")


def test_reading_by_passage_section_and_page(plain_kb):
    long_section = (
        "## Long\n" + "\n\n".join(f"Paragraph {n}. " + "It goes on. " * 50 for n in range(6)).strip()
    )
    text = f"# Guide\nIntro.\n\n{long_section}\n\n## End\nDone.\n"
    uri = plain_kb.ingest(text).uri
    hit = plain_kb.search("paragraph 3").results[0]
    assert plain_kb.read(hit.passage_uri).content == hit.content != long_section
    assert plain_kb.read(hit.passage_uri, granularity="section").content == long_section
    assert (
        plain_kb.read(hit.passage_uri, granularity="document").content
        == plain_kb.read(hit.id).content
        == text
    )
    pages = [plain_kb.read(uri, max_tokens=100)]
    while pages[-1].truncated:
        pages.append(plain_kb.read(uri, max_tokens=100, offset=pages[-1].next_offset))
    assert (len(pages) > 5, "".join(page.content for page in pages)) == (True, text)
    with pytest.raises(memex.NotFoundError):
        plain_kb.read(hit.passage_uri + "99")


def test_a_uri_that_two_sources_share_is_not_guessed(plain_kb):
    for folder in ("a", "b"):
        plain_kb.ingest("text", uri="readme", folder=folder)
    with pytest.raises(memex.InvalidInputError, match="2 sources have the uri"):
        plain_kb.forget("readme")


def test_every_public_name_exists():
    assert all(getattr(memex, name) for name in memex.__all__)


def test_a_search_imports_nothing_that_only_writes_or_other_commands_need(plain_kb):
    plain_kb.store("The cache lives in Redis")
    code = """
import sys
from memex.frontends.cli.app import run
try:
    run(["search", "redis", "-k", "3", "--tag", "cache", "--explain"])
finally:
    print(*sys.modules)
"""
    loaded = set(start_python(code).communicate()[0].split())
    unused = (
        "sync api.chat api.values api.review runtime.sharing runtime.writes ingest.writer language.parser"
    )
    assert "memex.search.engine" in loaded
    assert not loaded & {"pydantic", "numpy", *(f"memex.{name}" for name in unused.split())}


def test_keyword_work_imports_no_heavy_library():
    code = """
import os, sys, memex
assert "apsw" not in sys.modules
with memex.open() as mx:
    mx.kb().store("The cache lives in Redis")
    mx.kb().search("redis")
heavy = {"numpy", "onnxruntime", "tokenizers", "pydantic", "click", "rich", "mcp", "markdown_it", "httpx2"}
heavy |= set() if "MEMEX_DB" in os.environ else {"psycopg"}
print(heavy & set(sys.modules))
"""
    assert start_python(code).communicate() == ("set()\n", "")
