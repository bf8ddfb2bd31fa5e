"""Finds the traces of development work in a memory: errors, commits, config changes and installs."""

import re
from collections.abc import Iterator

from memex.graph import naming, predicates
from memex.graph.assertions import Assertion, Findings, Thing
from memex.graph.rules.nouns import thing_named
from memex.graph.rules.sentences import asserts_nothing
from memex.text.words import word_set

_ANY_SIGNAL = re.compile(
    r"(?i)err|fatal|panic|exception|denied|found|fail|commit|\[|install|add |get |npm |\.\w|file"
)
_ERROR = re.compile(
    r"""(?: \b[\w.]{0,60}(?:Error|Exception):\  | (?i:\b(?:error|fatal|panic)(?:\[\w{1,10}\]|\ TS\d{1,5})?:\ )
          | \bnpm\ (?:ERR!|error)\  | \bE[A-Z]{4,12}:\  | \bERR_[A-Z_]{3,40}\b
          | ^(?:[^\s:]{1,80}:\ ){1,2}(?i:permission\ denied|command\ not\ found|no\ such\ file)
        )(?:[^\n.]|\.(?!\ [A-Z]))*  # to the end of the line or sentence""",
    re.MULTILINE | re.VERBOSE,
)
_COMMAND = re.compile(
    r"^(?:\$|>|(?i:command:|cmd:))[ \t]+(?P<typed>[^\n]{1,200})"
    r"|(?i:\b(?:ran|running))[ :]{1,2}`(?P<ran>[^`\n]{1,200})`|`(?P<quoted>[^`\n]{1,200})` (?:failed"
    r"|fails|crashed|exited)"
    r"|^(?P<bare>[a-z.][^\n:`]{1,80}?) (?:failed|fails)(?: with|:)",
    re.MULTILINE,
)
_SEARCHING = re.compile(r"^\$ (?:git )?(?:grep|rg|ag)\b", re.MULTILINE)
_HASH = r"(?P<hash>(?=[a-f]*\d)[0-9a-f]{7,40})\b"
_COMMIT = re.compile(
    rf"(?:(?i:\bcommit(?:ted)?:?) `?|^\[[\w./-]{{1,80}}(?: \(root-commit\))?"
    rf" ){_HASH}[`\]:]*(?P<subject>[^\n]*)",
    re.MULTILINE,
)
_PERSON = r"\b[A-Z]\w+(?: [A-Z]\w+)?"
_AUTHOR = re.compile(
    rf"Author: *(?P<header>[^<\n]{{1,80}})|(?P<before>{_PERSON}) (?:committed|pushed|made commit)\b"
    rf"|\bby (?P<after>{_PERSON})"
)
_FILE = re.compile(
    r"(?<![\w@/.:<-])(?:[\w.-]{1,60}/){0,12}(?:[\w-]{1,80}(?:\.[\w-]{1,30}){0,3}\.[a-z]{1,6}"
    r"|\.env[\w.]{0,20}|Dockerfile|Makefile)(?![\w@/-])"
)
_CONFIG = re.compile(
    r"(?:\.(?:toml|ya?ml|json|ini|cfg|conf|properties|tf|tfvars)|\.config\.\w+|rc|Dockerfile"
    r"|Makefile)$|(?:^|/)\.env"
)
_CHANGED = re.compile(
    r"(?i)\b(?:changed?|updated|edited|modified|set|bumped|raised|lowered|increased|decreased|enabled"
    r"|disabled|added|removed)\b"
)
_INSTALL = re.compile(
    r"\b(?:(?:pip3?|pipx|uv pip|conda|brew|apt|apt-get|gem|npm|pnpm|cargo|go) install|npm i|go get"
    r"|composer require"
    r"|(?:uv|poetry|npm|pnpm|yarn|bun|cargo|bundle) add)(?P<words>(?: +[^\s`;&|]+)+)"
)
_INSTALLED = re.compile(
    r"(?i)\binstalled (?:the )?`?(?P<package>[\w@][\w@/.-]{0,60}\w)`?(?: package| library)?"
)
_PROJECT = re.compile(
    r"\b(?:in|for|into|to) (?:the )?(?P<name>Project [A-Z]\w*|[A-Z]\w+|[a-z][\w-]+(?= (?:project"
    r"|service|repo)))"
)
_PACKAGE = re.compile(r"[\"']?(@?[A-Za-z][\w.-]*(?:/[\w.-]+)*?)(?:\[[\w,]*\])?(?:[@=<>~^!].*?)?[\"']?[.,]?")
_TAKES_A_VALUE = word_set("-r -e -c -i --index-url --requirement --group --features --filter")
_PROSE = word_set("in for to and into on with because so then but failed fails the is was")
MAX_COMMIT_FILES = 50


def read(text: str, folder: str) -> tuple[Findings, str]:
    """Return the errors, commits, config changes and installs in a text, and the text without their lines."""
    found = Findings()
    if not _ANY_SIGNAL.search(text):
        return found, text
    errors = [] if _SEARCHING.search(text) else list(_ERROR.finditer(text))
    for error in errors[-1:] if "Traceback" in text else errors[:1]:
        event = _event(error[0].strip("` ."), "error")
        found.things.append(event)
        for command in list(_COMMAND.finditer(text, 0, error.end()))[-1:]:
            typed = " ".join(command[command.lastgroup or 0].split())[: naming.LONGEST_NAME]
            found.assertions.append(
                predicates.assertion(Thing(typed, "tool", description="command"), "failed_with", event)
            )
    if commit := _COMMIT.search(text):
        _read_commit(text, commit, found)
    for line in text.splitlines():
        if not commit and _CHANGED.search(line) and not asserts_nothing(line):
            found.assertions += _config_change(line)
        if not errors and ("install" in line.lower() or _INSTALL.search(line)) and not asserts_nothing(line):
            found.assertions += _installs(line, folder)
    prose = [
        line
        for line in _ERROR.sub("", text).splitlines()
        if not (_COMMIT.search(line) or _INSTALL.search(line))
    ]
    return found, "\n".join(prose)


def _event(name: str, what: str) -> Thing:
    return Thing(" ".join(name.split())[: naming.LONGEST_NAME], "event", stated=True, description=what)


def _file(path: str) -> Thing:
    return Thing(path[: naming.LONGEST_NAME], description="config file" if _CONFIG.search(path) else "file")


def _read_commit(text: str, commit: re.Match[str], found: Findings) -> None:
    """Add a commit to `found`, with its author and the files that it changed."""
    body = re.search(r"\n\n {4}([^\n]+)", text)
    subject = " ".join((body[1] if body else commit["subject"]).split())[:200]
    event = _event(f"commit {commit['hash'][:7]}", subject or "commit")
    found.things.append(event)
    if (author := _AUTHOR.search(text)) and (name := author[author.lastgroup or 0].strip()) not in ("We", ""):
        found.assertions.append(predicates.assertion(Thing(name, "person", stated=True), "committed", event))
    for path in list(dict.fromkeys(_FILE.findall(text)))[:MAX_COMMIT_FILES]:
        found.assertions.append(predicates.assertion(event, "modified", _file(path)))


def _config_change(line: str) -> Iterator[Assertion]:
    for path in filter(_CONFIG.search, dict.fromkeys(_FILE.findall(line))):
        yield predicates.assertion(
            _event(line.replace("`", "").strip(" ."), "config change"), "modified", _file(path)
        )


def _installs(line: str, folder: str) -> Iterator[Assertion]:
    """Yield a dependency for each package installed. Its project is named in the line, or by the folder."""
    packages = []
    if command := _INSTALL.search(line):
        words = iter(command["words"].split())
        for word in words:
            if word in _PROSE or word.startswith("("):
                break
            if word in _TAKES_A_VALUE:
                next(words, None)
            elif package := _PACKAGE.fullmatch(word):
                packages.append(package[1].rstrip("."))
    elif (mentioned := _INSTALLED.search(line)) and naming.could_be_a_name(mentioned["package"]):
        packages.append(mentioned["package"])
    named = _PROJECT.search(line)
    name = named["name"] if named else re.sub(r"-[0-9a-f]{6}$", "", folder.rpartition("/")[2]) or "project"
    for package_name in packages:
        yield predicates.assertion(
            thing_named(name), "depends_on", Thing(package_name[: naming.LONGEST_NAME], "tool")
        )
