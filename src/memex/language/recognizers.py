"""Finds what patterns can show without parsing: names, dated events, and traces of development work.

Those traces are errors, commits, config changes and package installs.
"""

import re
from collections.abc import Iterable, Iterator

from memex.domain import times
from memex.language import entity_names, lexicon, predicates
from memex.language.phrases import thing_named
from memex.language.predicates import Assertion, Findings, Thing
from memex.language.sentences import asserts_nothing, sentences
from memex.text.dates import MONTHS, WEEKDAYS, phrases_in, take_date
from memex.text.secrets import REDACTED
from memex.text.words import EVERYDAY_WORDS, STOP_WORDS, word_set

CAPITALISED = r"[A-ZÀ-ÖØ-ÞĀ-ĐА-Я][\w+#]*(?:[-.]\w+)*"
_NAME = re.compile(
    rf"(?<![\w`./-]){CAPITALISED}(?: (?:(?:of|de|van|von) )?{CAPITALISED}){{0,5}}(?:"
    rf" v?\d{{1,2}}(?:\.\d+)*\b(?![,:]\d))?"
)
_BACKTICKS = re.compile(r"(?<!`)`([^`\n]{2,60})`(?!`)")
_IDENTIFIER = re.compile(
    r"(?<![\w/.:-])(?:[a-z][a-z\d]*(?:_[a-z\d]+|[A-Z][a-z\d]+)+|(?:[\w.-]+/)+[\w-]+\.[a-z]{1,5})(?![\w/])"
)
_DEFINED = re.compile(r"\b(?:def|class|function|func|fn|struct|interface|enum|trait) +(\w{3,80})")
_OPENS_A_SENTENCE = re.compile(r"(?:^|[.!?:\n\"“(*#>|-])\s{0,4}$")
NOT_NAMES = frozenset((*MONTHS, *WEEKDAYS, "fri", "tue", "thur", "ok"))
_GREETINGS = word_set(
    "hey hi hello bye dear thanks cheers wow oh aw yeah yep sorry congrats awesome cool okay"
)
MAX_MENTIONS = 40


def find_mentions(text: str, code: bool, known: Iterable[str]) -> list[Thing]:
    """Return the names in a text: capitalised runs, identifiers and backticks, or in code what it defines.

    Names that are only part of one in `known` are left out.
    """
    text = text.replace(REDACTED, "")
    if code:
        names = _DEFINED.findall(text)
    else:
        names = [
            *_BACKTICKS.findall(text),
            *_IDENTIFIER.findall(text),
            *filter(None, map(_capitalised_name, _NAME.finditer(text))),
        ]
    covered = "\n".join(known)
    fresh = [
        name
        for name in dict.fromkeys(map(str.strip, names))
        if name not in covered and entity_names.could_be_a_name(name)
    ]
    return list(map(thing_named, fresh[:MAX_MENTIONS]))


def _capitalised_name(match: re.Match[str]) -> str | None:
    """Return a capitalised run as a name, less a word that only opens the sentence. None if it is no name."""
    words = match[0].split()
    if _OPENS_A_SENTENCE.search(match.string, max(0, match.start() - 4), match.start()) or not match.start():
        # A capital here may only open the sentence.
        first = words[0].lower()
        if (
            first in STOP_WORDS
            or first in EVERYDAY_WORDS
            or first in lexicon.ADVERBS
            or first in _GREETINGS
            or (first in lexicon.VERBS and len(words) > 1)
        ):
            words = words[1:]
        elif len(words) == 1 and words[0].istitle() and words[0].isalpha() and first not in lexicon.TOOLS:
            return None
    if words[1:] == ["I"] and match.string[max(0, match.start() - 2) : match.start()].strip() in ".!?":
        return None  # "Wish I", not "Elizabeth I".
    if (
        not words
        or not words[0][0].isupper()
        or words[0].lower().removesuffix("s") in NOT_NAMES
        or len(words[0]) == len(words) == 1
    ):
        return None
    return " ".join(words)


_MAY_BE_DATED = re.compile(r"(?i)\b(?:yesterday|today|ago|last|this morning|on \w+day)\b")
_ACTION = re.compile(
    r"(?:^|[,;] ?)\s*(?P<who>[Ii]|[Ww]e|[A-Z]\w+) (?:just |finally |also"
    r" )?(?P<verb>[a-z]+)(?P<rest>[^,;.!]{0,60})(?!\w)"
)


def find_dated_events(text: str, speaker: Thing, written: int) -> list[Assertion]:
    """Return the events in a text that have a relative date, such as "we shipped yesterday"."""
    return dated_events_in_sentences(sentences(text), speaker, written) if _MAY_BE_DATED.search(text) else []


def dated_events_in_sentences(candidates: Iterable[str], speaker: Thing, written: int) -> list[Assertion]:
    """Return a `did` assertion for each of these sentences that dates an event relative to `written`."""
    found = []
    for sentence in filter(_MAY_BE_DATED.search, candidates):
        rest, at = take_date(sentence, written)
        action = _ACTION.search(" ".join(rest.split()))
        if at is None or not action or not _is_past(action["verb"]) or asserts_nothing(sentence):
            continue
        if (
            len({moment for _, moment in phrases_in(sentence, written)}) > 1
        ):  # It is unclear which date is meant.
            continue
        first_person = action["who"].lower() in ("i", "we")
        if (
            first_person
            or action["who"].lower() not in lexicon.PRONOUNS | lexicon.DEFINITE | lexicon.RELATIVES
        ):
            what = f"{action['verb']}{action['rest']}".strip()
            event = Thing(f"{what} ({times.local_day(at)})", "event", stated=True)
            found.append(
                predicates.make_assertion(
                    speaker if first_person else thing_named(action["who"]), "did", event, at=at
                )
            )
    return found


def _is_past(word: str) -> bool:
    verb = lexicon.VERBS.get(word)
    return verb.form in ("ed", "past") if verb else word.endswith("ed")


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


def find_work_traces(text: str, folder: str) -> tuple[Findings, str]:
    """Return the errors, commits, config changes and installs in a text, and the text without their lines."""
    found = Findings()
    if not _ANY_SIGNAL.search(text):
        return found, text
    errors = [] if _SEARCHING.search(text) else list(_ERROR.finditer(text))
    for error in errors[-1:] if "Traceback" in text else errors[:1]:
        event = _event(error[0].strip("` ."), "error")
        found.things.append(event)
        for command in list(_COMMAND.finditer(text, 0, error.end()))[-1:]:
            typed = " ".join(command[command.lastgroup or 0].split())[: entity_names.MAX_NAME_LENGTH]
            found.assertions.append(
                predicates.make_assertion(Thing(typed, "tool", description="command"), "failed_with", event)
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
    return Thing(
        " ".join(name.split())[: entity_names.MAX_NAME_LENGTH], "event", stated=True, description=what
    )


def _file(path: str) -> Thing:
    return Thing(
        path[: entity_names.MAX_NAME_LENGTH], description="config file" if _CONFIG.search(path) else "file"
    )


def _read_commit(text: str, commit: re.Match[str], found: Findings) -> None:
    """Add a commit to `found`, with its author and the files that it changed."""
    body = re.search(r"\n\n {4}([^\n]+)", text)
    subject = " ".join((body[1] if body else commit["subject"]).split())[:200]
    event = _event(f"commit {commit['hash'][:7]}", subject or "commit")
    found.things.append(event)
    if (author := _AUTHOR.search(text)) and (name := author[author.lastgroup or 0].strip()) not in ("We", ""):
        found.assertions.append(
            predicates.make_assertion(Thing(name, "person", stated=True), "committed", event)
        )
    for path in list(dict.fromkeys(_FILE.findall(text)))[:MAX_COMMIT_FILES]:
        found.assertions.append(predicates.make_assertion(event, "modified", _file(path)))


def _config_change(line: str) -> Iterator[Assertion]:
    for path in filter(_CONFIG.search, dict.fromkeys(_FILE.findall(line))):
        yield predicates.make_assertion(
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
    elif (mentioned := _INSTALLED.search(line)) and entity_names.could_be_a_name(mentioned["package"]):
        packages.append(mentioned["package"])
    named = _PROJECT.search(line)
    name = named["name"] if named else re.sub(r"-[0-9a-f]{6}$", "", folder.rpartition("/")[2]) or "project"
    for package_name in packages:
        yield predicates.make_assertion(
            thing_named(name), "depends_on", Thing(package_name[: entity_names.MAX_NAME_LENGTH], "tool")
        )
