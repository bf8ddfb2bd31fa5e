import io
import subprocess
from pathlib import Path

import pytest

from memex.domain.errors import InvalidInputError
from memex.ingest.files import OPENING_BYTES
from tests.helpers import files_holding


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.fixture
def shop(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path / "shop"], check=True)
    return tmp_path / "shop"


def test_key_files_and_what_git_ignores_are_left_out_and_named(plain_kb, shop, data):
    left_out = [".env", "config/prod.env", "id_ed25519", "local.md", "scratch.md", "server.key", "swap.bak"]
    write(shop, dict.fromkeys([*left_out, "build/out.md"], "kumquat"))
    write(shop, {".gitignore": "build/\nlocal.md", ".git/info/exclude": "scratch.md", "README.md": "Shop"})
    write(Path.home(), {".gitconfig": "[core]\nexcludesFile = ~/ignored", "ignored": "*.bak"})
    report = plain_kb.ingest_folder(shop)
    named = sorted(Path(why.partition(": ")[0]).relative_to(shop).as_posix() for why in report.skipped)
    assert (report.added, named) == (1, sorted([*left_out, "build"]))
    assert not files_holding(data, "kumquat")


def test_a_subfolder_follows_its_repository_and_the_usual_global_file(plain_kb, shop):
    write(shop, {"docs/a.md": "A", "docs/b.md": "B", "docs/c.md": "C", ".git/info/exclude": "/docs/a.md"})
    write(Path.home(), {".config/git/ignore": "b.md"})
    plain_kb.ingest_folder(shop / "docs")
    assert [source.title for source in plain_kb.ls()] == ["c"]


def test_a_key_file_is_refused_by_name_but_its_sample_is_not(plain_kb, tmp_path):
    write(tmp_path, {".env": "SHOP=kumquat", ".env.example": "SHOP="})
    with pytest.raises(InvalidInputError, match="keys or passwords"):
        plain_kb.ingest(tmp_path / ".env")
    assert not plain_kb.ingest(tmp_path / ".env.example").redacted


def test_other_files_lose_their_secrets_with_any_title_or_tag_among_them(plain_kb, shop, data):
    notes = "<private>\n# Kumquat offer\n#kumquat\n</private>\n# Notes\nShip on Friday"
    write(shop, {"notes.md": notes, "app.yml": "password: kumquat7741", "plain.md": "Nothing to hide"})
    report = plain_kb.ingest_folder(shop)
    assert [Path(path).name for path in report.redacted] == ["app.yml", "notes.md"]
    assert plain_kb.ingest(io.BytesIO(b"API_KEY=kumquat7741")).redacted
    hit = plain_kb.search("Friday").results[0]
    assert (hit.title, plain_kb.read(hit.uri).content) == ("notes", "[REDACTED]\n# Notes\nShip on Friday")
    assert not files_holding(data, "umquat")
    assert plain_kb.ingest_folder(shop).unchanged == 3


def test_what_a_user_stores_inside_a_private_span_yields_no_bare_passage_or_fact(plain_kb):
    middle = "\n\n".join(
        f"Paragraph {number} of the offer. " + "More words here. " * 60 for number in range(6)
    )
    text = f"Notes <private>{middle.replace('Paragraph 3', 'Kumquat')}</private> Ship on Friday"
    assert plain_kb.read(plain_kb.store(text).uri).content == text
    assert not plain_kb.search("kumquat").results
    assert plain_kb.search("Friday").results
    plain_kb.store("<private>\nWren works at Zorblax.\n</private>")
    assert not plain_kb.facts()


@pytest.mark.parametrize("name", ["README.md", "docs/absent.pdf", "Makefile"])
def test_a_file_name_given_as_text_is_refused(plain_kb, name):
    Path("Makefile").write_text("all:")
    with pytest.raises(InvalidInputError, match=r"give Path\("):
        plain_kb.ingest(name)
    assert plain_kb.read(plain_kb.ingest(name, title="A name").uri).content == name


@pytest.mark.parametrize(
    "line", [b"Plain words\n", b'{"level": "info"}\n', b"[10:00] started\n", b"\0\1\2\3"]
)
def test_a_large_file_of_no_records_is_refused_from_its_opening(plain_kb, line):
    stream = io.BytesIO(line * OPENING_BYTES)
    with pytest.raises(InvalidInputError):
        plain_kb.import_records(stream)
    assert stream.tell() == OPENING_BYTES


@pytest.mark.parametrize(
    "name",
    [
        ".env-prod",
        "env.production",
        "app.env.local",
        "PROD.ENV",
        "server.key.bak",
        "db_password.txt",
        "secrets/db",
    ],
)
def test_a_key_file_is_known_under_its_other_names(plain_kb, shop, name):
    write(shop, {name: "kumquat", "env.py": "pass", "secrets/README": "Ask Wren", "password.py": "import re"})
    report = plain_kb.ingest_folder(shop)
    assert (report.added, len(report.skipped), name in report.skipped[0]) == (3, 1, True)


def test_a_private_span_in_a_web_page_is_no_element_to_pass_over(plain_kb, tmp_path):
    write(tmp_path, {"a.html": "<p>Plan <PRIVATE>the offer</p><p>was 90k</PRIVATE> on Friday</p>"})
    assert plain_kb.read(plain_kb.ingest(tmp_path / "a.html").uri).content == "Plan [REDACTED] on Friday"
