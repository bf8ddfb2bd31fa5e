"""Tells what a shell command is for, and what its output says went wrong."""

import re
from typing import NamedTuple

from memex.domain.names import digest
from memex.text.patterns import Lazy
from memex.text.words import word_set

_READ_ONLY_PROGRAMS = word_set(
    """
    [ [[ ag awk basename bat cat cd cmp column cut date df diff dir dirname du echo env eza false fd file
    find get-childitem get-content grep egrep head history hostname id jq less ls lsof man more nl popd
    printenv printf ps pushd pwd readlink realpath rg sed select-string sleep sort stat tail test tr tree
    true type uname uniq wc whereis which whoami yq
    """
)
_READ_ONLY_SUBCOMMANDS = word_set(
    """
    --help --version -h blame describe diff freeze get grep help images info inspect list log logs ls ls-files
    outdated ps rev-parse shortlog show status version view
    """
)
_CHECKS = word_set(
    """
    build check clippy ctest eslint flake8 jest lint mocha mypy nox phpunit pylint pyright pytest rspec ruff
    test tests tox tsc typecheck unittest vet vitest
    """
)
_WRAPPERS = word_set("sudo time env command npx uvx nice")
_PACKAGE_MANAGERS = word_set(
    "apt apt-get brew bun bundle cargo composer conda dnf gem go npm pip pip3 pipx pnpm poetry uv yarn"
)
_INSTALL_SUBCOMMANDS = word_set("install i add get require")

# A task runner puts its task's name before each line.
_TASK = r"(?:\[[\w:-]+\] )?"
# The most informative first. Each is sure enough to show a failure when there is no exit code.
_ERROR_LINES = [
    Lazy(r"(?m)^Traceback \(most recent call last\):\n(?: .*\n)++(?P<line>\w.*)", needs="traceback (most"),
    Lazy(
        r"(?m)^(?:E +|Uncaught |Caused by: |Exception in thread \S+ )?(?P<line>[\w.]{0,80}(?:Error"
        r"|Exception)\b(?: \[\w+\])?: .*)",
        needs="error|exception",
    ),
    Lazy(r"(?m)^Exception in thread \S+ (?P<line>\S.*)", needs="exception in thread"),
    # What a test reported: in pytest, in TAP and in Rust.
    Lazy(r"(?m)^E {3,}(?P<line>[^\s\[].*)", needs="\ne   "),
    Lazy(r"(?m)^(?P<indent> +)error: (?:\|-)?(?P<line>.*(?:\n(?P=indent) .*){0,6})", needs="not ok "),
    Lazy(
        r"(?m)^thread '.* panicked at .*:\n(?P<line>.+(?:\n +(?:left|right): .*){0,2})", needs="panicked at"
    ),
    # A message above an arrow to its place, as rustc and ruff print it.
    Lazy(r"(?m)^(?P<line>(?!warning|note|help)\w.*)\n *--> (?P<place>\S+:\d+:\d+)$", needs="--> "),
    # A compiler's or a linter's, by its line and column.
    Lazy(
        rf"(?m)^{_TASK}(?P<line>[^\s:]{{1,200}}\.\w+:\d+:\d+: (?!warning|note|info|help)\S.*)",
        needs=": ",
    ),
    # The cause that a linker, make or git prints before its general complaint.
    Lazy(
        r"(?m)(?P<line>undefined reference to .*|multiple definition of [^;\n]*|ld: cannot find .*"
        r"|^\S+ \*\*\* .*  Stop\.$|^ ! \[(?:remote )?rejected\].*|^CONFLICT \(.*)",
        needs="undefined reference|multiple definition|ld: cannot|  stop.|rejected]|conflict (",
    ),
    Lazy(
        r"(?im)^(?P<line>(?:\S{1,200}:? ){0,2}(?:error|fatal|panic)(?:\[\w+\]| TS\d+)?: .*|npm (?:ERR!"
        r"|error) (?!code|errno|path|workspace|location|command|a complete log)\S.*)",
        needs="err|fatal|panic",
    ),
    Lazy(
        r"(?im)^(?P<line>.{0,200}(?:: (?:permission denied|command not found|no such file)|connection refused"
        r"|segmentation fault|address already in use|: not found$).*)",
        needs="denied|not found|no such|refused|segmentation|already in use",
    ),
]
# One test that failed, and what it reported.
_FAILED_TEST = Lazy(rf"(?m)^{_TASK}[ \t]*(?:--- FAIL:|FAILED|not ok \d+) (?P<name>\S.*)", needs="fail|not ok")
_TEST_REPORT = Lazy(rf"(?m)^{_TASK} +(?P<line>[\w.-]+\.\w+:\d+: \S.*)")
# A runner's summary line. It shows that something failed, but not what.
_SUMMARY = Lazy(
    rf"(?im)^{_TASK}(?P<line>(?-i:FAIL(?:ED|URES?)?\b.*)|failures:"
    r"|.{0,80}\b[1-9]\d* (?:failed|failing|errors?|issues?|problems?)\b.*"
    r"|.{0,80}\b(?:task|build|tests?|command|compilation|script|process|job) (?:\S+ )?"
    r"(?:failed|exited|completed with)\b.*"
    r"|error: (?:could not compile|aborting due to) .*|make(?:\[\d+\])?: \*\*\* \[.*"
    r"|\S+ error: (?:ld returned|linker command) .*|error: (?:failed to push some refs|linking with) .*"
    r"|.{0,200} returned non-zero exit status .*|error: subprocess-exited-with-error"
    r"|exit (?:code|status):? \d+.*)"
)
# Many different faults print these words, so they need the test's name or the code that they point at.
_VAGUE = Lazy(
    r"(?i)assert|syntax ?error|indentationerror|mismatched types|cannot find symbol|did not raise"
    r"|segmentation fault|(?:^|error: )expected|::unwrap\(|^[\w.]+$|index out of|out of range"
)
_TEST_HEADING = Lazy(
    r"(?m)^(?:_{3,} |(?:FAIL|ERROR): | *not ok \d+ - |thread '(?!main'))(?P<name>\S.*?)(?: _{3,}$| \(|'|$)"
)
_CODE_ABOVE = Lazy(r'File ".*\n +(?P<code>\S.*)\n(?: +[~^]+\n)?\Z')
_CODE_BELOW = Lazy(r"\A(?:\n.+){0,8}?(?:\n +symbol: +| \^+ (?=\w))(?P<code>.+)")
_PLACE = Lazy(r"^(?:\[[\w:-]+\] )?\S+\.\w+(?::\d+(?::\d+)?|\(\d+,\d+\)): ")
_FAILS = Lazy(
    rf"(?m)^{_TASK}(?:(?:--- )?FAIL(?:ED)?\b.|ERROR task failed|.{{0,80}}\b[1-9]\d* (?:failed|failing)\b)",
    needs="fail",
)
_LIKELY_LINE = Lazy(
    r"(?im)^(?P<line>.{0,200}(?:error|fail|cannot|can't|could not|unable|invalid|not found|missing).*)"
)
_PASSED = Lazy(r"(?im)\b\d+ (?:passed|passing)\b|^(?:ok|pass)\b|test result: ok", needs="pass|ok")
_INCIDENTAL = Lazy(
    r"(?:[a-z]:)?(?:[/\\][\w.@~-]+)+[/\\]|(?<=[a-z]):\d+(?::\d+)?:|(?<=\.[a-z]{2}):[\d:]+"
    r"|(?<=\.[a-z]{3}):[\d:]+|\(\d+,\d+\)|\b"
    r"(?:line|pid) \d+|0x[0-9a-f]+"
    r"|\b[\d.]{1,20} ?m?s\b|\d{4}-\d\d-\d\d[t ][\d:.z]+|\b[0-9a-f-]{12,}\b|\b\d+ passed"
    r"|(?:(?<=@)|\bv)\d+\.\d+\.\d+|(?<=on endpoint )[\w.-]+"
)
MAX_LINE_LENGTH = 300
MAX_CONTEXT = 4000


def simple_commands(command: str) -> list[list[str]]:
    """Split a command line into simple commands, and return the words of each from its program on."""
    found = []
    # Quoted text may hold anything, and is never a program.
    bare = (
        re.sub(r"""("[^"]*"|'[^']*')""", _one_word, command[:4000])
        if '"' in command or "'" in command
        else command
    )
    for noise in ("2>&1", "2>/dev/null", ">/dev/null", "> /dev/null"):
        bare = bare.replace(noise, "")
    for sign in "&|;":
        bare = bare.replace(sign, "\n")
    for words in map(str.split, bare[:4000].split("\n")):
        while words and (words[0] in _WRAPPERS or "=" in words[0]):
            del words[0]
        if words[1:2] == ["-m"] or (words[1:2] == ["run"] and words[0] in ("uv", "poetry", "pipenv")):
            del words[:2]
        if words:
            found.append(
                [words[0].replace("\\", "/").rpartition("/")[2].lower().removesuffix(".exe"), *words[1:]]
            )
    return found


def modifying_commands(command: str) -> list[list[str]]:
    """Return the simple commands that do more than read."""
    return [words for words in simple_commands(command) if not _is_read_only(words)]


def is_check(words: list[str]) -> bool:
    """True for a command that runs tests, a linter or a build, and fixes nothing."""
    changes = "--fix" in words or "format" in words
    return (
        not changes
        and not is_install(words)
        and not _CHECKS.isdisjoint(word.partition(":")[0] for word in words[:3])
    )


def is_install(words: list[str]) -> bool:
    return words[0] in _PACKAGE_MANAGERS and not _INSTALL_SUBCOMMANDS.isdisjoint(words[1:3])


def names_packages(words: list[str]) -> bool:
    """True if an install command names packages, and does not just install a project's own list."""
    arguments = words[next(place for place, word in enumerate(words) if word in _INSTALL_SUBCOMMANDS) + 1 :]
    pairs = zip(["", *arguments], arguments, strict=False)
    return any(
        word.strip("\"'")[:1] not in "-.>" and before not in ("-r", "-e", "-c") for before, word in pairs
    )


def sets_config(words: list[str]) -> bool:
    values = [word for word in words[2:] if not word.startswith("-")]
    return words[1:2] == ["config"] and len(values) >= 2 and (words[0] == "git" or values[0] == "set")


class Failure(NamedTuple):
    """How a command failed.

    `line` best says what went wrong. `is_diagnostic` is true if it can tell this failure from others. A line
    that says too little by itself has the output as its `context`, and counts as the same error only with the
    same output and command.
    """

    line: str
    is_diagnostic: bool
    context: str = ""


def failure_in(output: str, failed: bool | None) -> Failure | None:
    """Return how a command failed, or None if it did not. `failed` is None if there is no exit code."""
    if failed is False:
        return None
    has_failed = failed or bool(_FAILS.search(output))
    if not has_failed and _PASSED.search(output):
        return None
    if output.startswith("Exit code "):  # The editor's line, and not the command's.
        output = output.partition("\n")[2] or output
    if line := _failed_test(output):
        return Failure(line, True)
    if diagnostic := _first_of(_ERROR_LINES, output):
        return _failure_from(diagnostic, output)
    if not has_failed:
        return None
    if summary := _SUMMARY.search(output):
        return Failure(_one_line(summary["line"]), False)
    likely = _first_of([_LIKELY_LINE], output)
    line = _one_line(likely["line"] if likely else output.strip().rpartition("\n")[2])
    return Failure(line, bool(line), output[-MAX_CONTEXT:])


def signature(failure: Failure, command: str) -> str:
    """Return a key that one error keeps in another file or clone, at another line or time."""
    message = _PLACE.re.sub("", failure.line)
    words = _INCIDENTAL.re.sub(" ", f"{message} {failure.context}".lower()).replace(",", " ").split()
    is_specific = len(words) > 2 or message != failure.line or "'" in message
    stands_alone = failure.is_diagnostic and not failure.context and is_specific
    return digest(" ".join(words if stands_alone else [*words, command]))[:20]


def _failure_from(diagnostic: re.Match[str], output: str) -> Failure:
    """Return a diagnostic with its place, and with whatever tells it from others in the same words."""
    message, place = _one_line(diagnostic["line"]), diagnostic.groupdict().get("place")
    line = f"{place}: {message}" if place else message
    above, below = output[: diagnostic.start("line")], output[diagnostic.end() :]
    if not _VAGUE.search(message):
        return Failure(_one_line(line), True)
    if tests := _TEST_HEADING.re.findall(above):
        return Failure(_one_line(f"{tests[-1]}: {line}"), True)
    if code := _CODE_ABOVE.search(above[-MAX_CONTEXT:]) or _CODE_BELOW.search(below[:MAX_CONTEXT]):
        return Failure(_one_line(f"{line} ({code['code']})"), True)
    return Failure(_one_line(line), True, output[-MAX_CONTEXT:])


def _failed_test(output: str) -> str:
    """Return a test's name with its own report, for runners that print no exception."""
    if not (test := _FAILED_TEST.search(output)):
        return ""
    # What the test merely logged comes first.
    reports = _TEST_REPORT.re.findall(output[test.end() :].partition("\n---")[0].partition("\n===")[0])
    return _one_line(f"{test['name'].split()[0]}: {reports[-1]}") if reports else ""


def _first_of(patterns: list[Lazy], output: str) -> re.Match[str] | None:
    """Return the best match of the first pattern that has one, skipping a runner's summary lines."""
    folded = output.casefold()
    for pattern in patterns:
        matches = pattern.re.finditer(output) if pattern.may_match(folded) else ()
        # A traceback ends with its cause; a compiler begins with it.
        for match in list(matches)[:: -1 if "traceback" in folded else 1]:
            if not _SUMMARY.re.match(match["line"]):
                return match
    return None


def _one_line(line: str) -> str:
    return " ".join(line.split())[:MAX_LINE_LENGTH]


def _one_word(quoted: re.Match[str]) -> str:
    """Mask the spaces and operators in quoted text, so that it stays one word."""
    return "".join(
        "_" if character in "&|;>=" or character.isspace() else character for character in quoted[0]
    )


def _is_read_only(words: list[str]) -> bool:
    if any(word.startswith(">") for word in words) or (
        words[0] == "sed" and any(word.startswith("-i") for word in words)
    ):
        return False
    if words[0] == "git" and words[1:2] in (["branch"], ["remote"], ["tag"]):
        return all(word.startswith("-") for word in words[2:])
    return words[0] in _READ_ONLY_PROGRAMS or (
        len(words) > 1 and words[1] in _READ_ONLY_SUBCOMMANDS and not is_install(words)
    )
