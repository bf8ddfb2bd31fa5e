import re
import shlex
import socket
from itertools import pairwise, takewhile
from pathlib import Path

import click
import pytest
from markdown_it import MarkdownIt

from memex.frontends.cli import app
from scripts import references

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = [README, ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(scope="module")
def parsed():
    parser = MarkdownIt("commonmark").enable("table")
    return {page: parser.parse(page.read_text("utf-8")) for page in PAGES}


def blocks(tokens, *languages):
    return [token.content for token in tokens if token.type == "fence" and token.info in languages]


def inline(tokens):
    return [child for token in tokens for child in token.children or ()]


def anchors(tokens):
    headings = [tokens[place + 1].content for place, each in enumerate(tokens) if each.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("name", references.PAGES)
def test_a_reference_is_current(name):
    is_current = (references.DOCS / name).read_text("utf-8") == references.fresh(name)
    assert is_current, f"docs/{name} is stale; run: make docs"


def test_links_and_anchors_resolve_and_every_page_is_reached(parsed):
    broken, reached = [], {README}
    for page, tokens in parsed.items():
        for target in filter(
            None, (each.attrs.get("href") or each.attrs.get("src") for each in inline(tokens))
        ):
            if "://" not in target:
                name, _, anchor = target.partition("#")
                reached.add(file := (page.parent / name).resolve() if name else page)
                if not file.exists() or (anchor and anchor not in anchors(parsed[file])):
                    broken.append(f"{page.name}: {target}")
    assert broken == []
    assert {file for file in (ROOT / "docs").rglob("*") if file.is_file()} - reached == set()


def test_every_command_and_flag_that_the_docs_show_exists(parsed):
    root, wrong, seen = app.build_app(), [], 0
    for page, tokens in parsed.items():
        spans = [each.content for each in inline(tokens) if each.type == "code_inline"]
        for line in "\n".join([*spans, *blocks(tokens, "sh", "console")]).splitlines():
            for words in re.findall(
                r"(?:^|[$|&] )memex ([^|&>#]*)", re.sub(r"\"[^\"]*\"|'[^']*'", "_", line)
            ):
                seen += 1
                wrong += [f"{page.name}: {word} in {line}" for word in unknown(root, words.split())]
    assert (wrong, seen > 100) == ([], True)


def unknown(command, words):
    """Placeholders such as NAME pass, and so does whatever follows a flag."""
    for before, word in pairwise(["memex", *takewhile("--".__ne__, words)]):
        flags = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
        if re.fullmatch(r"--?[a-z][a-z-]*", word) and word not in {*flags, "--help", "-h"}:
            yield word
        elif isinstance(command, click.Group) and re.fullmatch("[a-z]+", word):
            inner = command.get_command(None, word)
            if not inner and before not in flags:
                yield word
            command = inner or command


def test_the_files_that_the_architecture_names_exist(parsed):
    spans = [
        span.content
        for span in inline(parsed[ROOT / "docs" / "architecture.md"])
        if span.type == "code_inline"
    ]
    files = [path.as_posix() for folder in ("src", "tests") for path in (ROOT / folder).rglob("*.py")]
    named = [span for span in spans if span.endswith(".py")]
    assert len(named) > 30
    assert [name for name in named if not any(file.endswith(f"/{name}") for file in files)] == []


def test_the_make_targets_that_the_docs_show_exist():
    targets = set(re.findall(r"^([a-z-]+):", (ROOT / "Makefile").read_text("utf-8"), re.MULTILINE))
    shown = {name for page in PAGES for name in re.findall(r"`make ([a-z-]+)", page.read_text("utf-8"))}
    assert shown - targets == set()


def test_the_readme_does_what_it_shows_and_nothing_leaves_the_machine(parsed, kb, capsys, monkeypatch):
    """Another test runs the demo, and `make test-install` the installation."""
    hosts, look_up = set(), socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *rest: hosts.add(host) or look_up(host, *rest))

    def memex(command):
        with pytest.raises(SystemExit, match=r"^0$"):
            app.run(shlex.split(command, comments=True)[1:])
        return capsys.readouterr().out

    def without_what_varies(output):
        return re.sub(r"[0-9a-f-]{36}|\d{4}-\d\d-\d\d|\d\.\d\d", "_", output).strip()

    [start], [session], [program] = (blocks(parsed[README], each) for each in ("sh", "console", "python"))
    install, demo, init = start.splitlines()
    assert (install.split()[:3], demo.split()[:2]) == (["pip", "install", "."], ["memex", "demo"])
    (Path.home() / ".cursor").mkdir()
    assert "mcp.json" in memex(init)
    for command, _, shown in (each.partition("\n") for each in session.split("$ ")[1:]):
        output = memex(command)
        assert without_what_varies(output) == (without_what_varies(shown) or "Stored memo://source/_")
    exec(program, {})
    assert capsys.readouterr().out.startswith("The cache lives in Redis memo://source/")
    assert hosts == {"127.0.0.1"}  # init looks for an Ollama.


def test_the_page_on_agents_begins_with_a_program_that_works(parsed, kb, capsys):
    exec(blocks(parsed[ROOT / "docs" / "agents.md"], "python")[0], {})
    assert "I'm vegetarian" in capsys.readouterr().out
