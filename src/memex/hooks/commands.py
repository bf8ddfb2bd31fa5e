"""What a shell command is for, and what its output says went wrong."""

import re

from memex.domain.names import digest
from memex.text.patterns import Lazy
from memex.text.words import word_set

_LOOKING = word_set(
    """
    [ [[ ag awk basename bat cat cd cmp column cut date df diff dir dirname du echo env eza false fd file
    find get-childitem get-content grep egrep head history hostname id jq less ls lsof man more nl popd
    printenv printf ps pushd pwd readlink realpath rg sed select-string sleep sort stat tail test tr tree
    true type uname uniq wc whereis which whoami yq
    """
)
_LOOKING_VERBS = word_set(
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
_MANAGERS = word_set(
    "apt apt-get brew bun bundle cargo composer conda dnf gem go npm pip pip3 pipx pnpm poetry uv yarn"
)
_INSTALLING = word_set("install i add get require")

# In order of how much they tell. Each is sure enough to show a failure when no exit code does.
_ERROR_LINES = [
    Lazy(
        r"(?m)^(?:E +|Uncaught |Caused by: |Exception in thread \S+ )?(?P<line>[\w.]{0,80}(?:Error"
        r"|Exception)\b(?: \[\w+\])?: .*)",
        needs="error|exception",
    ),
    Lazy(r"(?m)^E {3}(?P<line>assert .*)", needs="e   assert"),
    Lazy(
        r"(?im)^(?P<line>(?:\S{1,200}:? ){0,2}(?:error|fatal|panic)(?:\[\w+\]| TS\d+)?: .*|npm (?:ERR!"
        r"|error) (?!code|errno)\S.*)",
        needs="err|fatal|panic",
    ),
    Lazy(
        r"(?im)^(?P<line>.{0,200}(?:: (?:permission denied|command not found|no such file)|connection refused"
        r"|segmentation fault|address already in use).*)",
        needs="denied|not found|no such|refused|segmentation|already in use",
    ),
    Lazy(r"(?m)^(?P<line>(?:--- )?FAIL(?:ED)?\b.+|.{0,80}\b[1-9]\d* (?:failed|failing)\b.*)", needs="fail"),
]
_LIKELY_LINE = Lazy(
    r"(?im)^(?P<line>.{0,200}(?:error|fail|cannot|can't|could not|unable|invalid|not found|missing).*)"
)
_PASSED = Lazy(r"(?im)\b\d+ (?:passed|passing)\b|^(?:ok|pass)\b|test result: ok", needs="pass|ok")
_INCIDENTAL = Lazy(
    r"(?:[a-z]:)?(?:[/\\][\w.@~-]+)+[/\\]|(?<=\.[a-z]{2}):[\d:]+|(?<=\.[a-z]{3}):[\d:]+|\(\d+,\d+\)|\b"
    r"(?:line|pid) \d+|0x[0-9a-f]+"
    r"|\b[\d.]{1,20} ?m?s\b|\d{4}-\d\d-\d\d[t ][\d:.z]+|\b[0-9a-f-]{12,}\b|\b\d+ passed"
    r"|(?:(?<=@)|\bv)\d+\.\d+\.\d+|(?<=on endpoint )[\w.-]+"
)
_LONGEST_LINE = 300


def parts(command: str) -> list[list[str]]:
    """The words of each simple command, from its program on."""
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


def acting(command: str) -> list[list[str]]:
    """The parts that do more than look."""
    return [words for words in parts(command) if not _only_looks(words)]


def is_check(words: list[str]) -> bool:
    changes = "--fix" in words or "format" in words
    return (
        not changes
        and not is_install(words)
        and not _CHECKS.isdisjoint(word.partition(":")[0] for word in words[:3])
    )


def is_install(words: list[str]) -> bool:
    return words[0] in _MANAGERS and not _INSTALLING.isdisjoint(words[1:3])


def names_packages(words: list[str]) -> bool:
    """As opposed to installing what a project already lists."""
    arguments = words[next(place for place, word in enumerate(words) if word in _INSTALLING) + 1 :]
    pairs = zip(["", *arguments], arguments, strict=False)
    return any(
        word.strip("\"'")[:1] not in "-.>" and before not in ("-r", "-e", "-c") for before, word in pairs
    )


def sets_config(words: list[str]) -> bool:
    values = [word for word in words[2:] if not word.startswith("-")]
    return words[1:2] == ["config"] and len(values) >= 2 and (words[0] == "git" or values[0] == "set")


def error_in(output: str, failed: bool | None) -> str | None:
    """The line that best says what went wrong; empty if it failed without a word; None if it did not fail."""
    if failed is False or (failed is None and _PASSED.search(output) and not _ERROR_LINES[-1].search(output)):
        return None
    folded = output.casefold()
    for pattern in [*_ERROR_LINES, *[_LIKELY_LINE] * bool(failed)]:
        if pattern.may_match(folded) and (lines := [match["line"] for match in pattern.re.finditer(output)]):
            # A traceback ends with its cause; a compiler begins with it.
            return " ".join(lines[-1 if "traceback" in folded else 0].split())[:_LONGEST_LINE]
    return output.strip().rpartition("\n")[2].strip()[:_LONGEST_LINE] if failed else None


def signature(error: str, command: str) -> str:
    """The same for one error in another clone, at another line or time. A bare one needs its command."""
    words = _INCIDENTAL.re.sub(" ", error.lower()).replace(",", " ").split()
    return digest(" ".join(words if len(words) > 2 else [*words, command]))[:20]


def _one_word(quoted: re.Match[str]) -> str:
    return "".join("_" if each in "&|;>=" or each.isspace() else each for each in quoted[0])


def _only_looks(words: list[str]) -> bool:
    if any(word.startswith(">") for word in words) or (
        words[0] == "sed" and any(w.startswith("-i") for w in words)
    ):
        return False
    if words[0] == "git" and words[1:2] in (["branch"], ["remote"], ["tag"]):
        return all(word.startswith("-") for word in words[2:])
    return words[0] in _LOOKING or (len(words) > 1 and words[1] in _LOOKING_VERBS and not is_install(words))
