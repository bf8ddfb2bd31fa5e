"""The signals among tool calls: errors and what fixed them, commits, installs and config changes."""

import time
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from memex.domain.hooks import ToolCall
from memex.hooks.conversation import Note, Notes
from memex.language import tool_output
from memex.text.decoding import normalise_line_ends
from memex.text.echoes import without_echoes
from memex.text.patterns import Lazy, without_colours
from memex.text.secrets import redact, redact_together
from memex.text.tokens import one_line_preview

OPEN, TRIED, FIXED = "open", "tried", "fixed"

_CONFIG_FILE = Lazy(
    r"\.(?:toml|ya?ml|ini|cfg|conf|properties|tf|tfvars)$|\.config\.|(?:^|/)(?:\.env|\.\w+rc\b|dockerfile|makefile"
    r"|(?:config|settings)\.(?:py|rb|[jt]s|json|exs)$|package\.json|requirements[\w-]*\.txt)|config[^.]*\.json$"
)
# Any value in such a file may be a secret.
_SECRETIVE = (".env", "secret", "credential", "netrc", "npmrc", "pypirc", ".tfvars")
_SAVING = [["git", verb] for verb in ("add", "commit", "push")]
_COMMITTED = Lazy(r"(?m)^\[(?P<branch>[^\]\n]{1,100}) (?P<hash>[0-9a-f]{7,40})\] (?P<subject>.*)", needs="] ")
_MESSAGE = Lazy(r"""(?:-\w*m|--message)[ =](?:"\$\(cat <<'?\w+'?\s+)?["']?(?P<subject>[^"'\n]+)""")
_LONGEST_OUTPUT = 60_000
_LONGEST_COMMAND = 160
_LONGEST_CHANGE = 100
_MOST_STEPS = 4
# Later edits of the same file are mostly for the errors that came next.
MAX_EDITS = 2
MIN_TELLING_WORD = 5
_WORD = Lazy(r"\w+")
_MOST_UNCONFIRMED = 2
# After this long, in microseconds, a success is no longer put down to what was done since the failure.
_PATIENCE = 4 * 3600 * 1_000_000


class Signal(NamedTuple):
    """An error has a `uri`, by which its fix revises it and by which it is known when it comes again.

    `error` is its diagnostic. Without one, nothing says that a later failure is the same.
    """

    tag: str
    text: str
    uri: str | None = None
    stage: str = ""
    error: str = ""


def signals_of(call: ToolCall, directory: Path, trail: Notes, keep_notes: bool) -> list[Signal]:
    """Nearly every call has none. All that is returned or noted has been redacted."""
    if call.paths:
        return [] if call.failed or not keep_notes else _of_edit(call, directory, trail)
    acting = tool_output.acting(call.command)
    if not acting or any(words[0] == "memex" for words in tool_output.parts(call.command)):
        return []
    output = _tidied(call.output)
    committed = _COMMITTED.search(output) if any("commit" in words[:4] for words in acting) else None
    if not committed and (failure := tool_output.failure_in(output, call.failed)):
        command, output = redact_together(call.command, output)
        # The line is read again, now that its secrets are gone.
        failure = tool_output.failure_in(output, True) or failure._replace(line="")
        signal = _error(one_line_preview(command, _LONGEST_COMMAND), failure)
        if keep_notes:
            trail.note(failed=signal.uri, text=signal.text, parts=tool_output.acting(command))
        return [signal]
    unsolved = _unsolved(trail)
    notable = [words for words in acting if _is_notable(words)]
    if not keep_notes or not (unsolved or notable):
        return []
    command, output = redact_together(call.command, output)
    found = _of_success(notable, command, output, call.exited_ok)
    return found + _repairs(trail, unsolved, command, call.exited_ok)


def signals_in_text(text: str) -> list[Signal]:
    """For output that comes with no tool call around it."""
    text = redact(_tidied(text))
    if failure := tool_output.failure_in(text, None):
        context = text if len(text) <= 2 * len(failure.line) + 300 else failure.line
        return [_error("", failure)._replace(text=context)]
    from memex.graph.rules import signals

    found, _ = signals.read(text[:2000], "")
    return [Signal("signal", text[:2000])] if found.things or found.assertions else []


def _tidied(output: str) -> str:
    if len(output) > _LONGEST_OUTPUT:
        if "<private" in output.lower() or "PRIVATE KEY" in output:  # A cut must not open either.
            output = redact(output)
        head, tail = output[: _LONGEST_OUTPUT // 3], output[-_LONGEST_OUTPUT // 2 :]
        output = head.rpartition("\n")[0] + "\n" + tail.partition("\n")[2]
    return without_echoes(normalise_line_ends(without_colours(output)))


def _error(command: str, failure: tool_output.Failure) -> Signal:
    text = f"`{command}` failed" + (f" with: {failure.line}" if failure.line else "")
    uri = f"error:{tool_output.signature(failure, command)}"
    return Signal("error", text, uri, OPEN, failure.line if failure.is_diagnostic else "")


def _is_notable(words: list[str]) -> bool:
    is_commit = words[0] == "git" and "commit" in words[:4] and "--dry-run" not in words
    return (
        is_commit
        or tool_output.sets_config(words)
        or (tool_output.is_install(words) and tool_output.names_packages(words))
    )


def _of_success(notable: list[list[str]], command: str, output: str, exited_ok: bool) -> list[Signal]:
    found = []
    if any(words[0] == "git" and "commit" in words[:4] for words in notable):
        if match := _COMMITTED.search(output):
            found.append(
                Signal("commit", f"Commit {match['hash']}: {one_line_preview(match['subject'], 200)}")
            )
        elif exited_ok and "nothing" not in output and (match := _MESSAGE.search(command)):
            found.append(Signal("commit", f"Committed: {one_line_preview(match['subject'], 200)}"))
    shown = one_line_preview(command, _LONGEST_COMMAND)
    if any(map(tool_output.is_install, notable)):
        found.append(Signal("install", f"Ran `{shown}`"))
    elif any(map(tool_output.sets_config, notable)):
        found.append(Signal("config", f"Changed a setting with `{shown}`"))
    return found


def _of_edit(call: ToolCall, directory: Path, trail: Notes) -> list[Signal]:
    paths = [PurePosixPath(path.replace("\\", "/")) for path in call.paths[:10]]
    configs, unsolved = [path for path in paths if _is_config(path)], _unsolved(trail)
    if not (configs or unsolved):
        return []
    root = directory.as_posix().rstrip("/") + "/"
    names = redact(", ".join(str(path).removeprefix(root) for path in configs or paths), guess=False)
    change = (
        ""
        if any(part in str(path).lower() for path in paths for part in _SECRETIVE)
        else _change(call.before, call.after)
    )
    if unsolved:
        trail.note(step=f"editing {names}" + (f" ({change})" if change else ""))
    return [Signal("config", f"Changed {names}" + (f": {change}" if change else ""))] if configs else []


def _is_config(path: PurePosixPath) -> bool:
    return "-lock." not in path.name and bool(_CONFIG_FILE.search(str(path).lower()))


def _change(before: str, after: str) -> str:
    old, new = (list(map(str.strip, redact(_tidied(text)).split("\n"))) for text in (before, after))
    gone, come = (
        one_line_preview(" ".join(line for line in lines if line not in others), _LONGEST_CHANGE)
        for lines, others in ((old, set(new)), (new, set(old)))
    )
    if gone and come:
        return f"`{gone}` to `{come}`"
    return f"removed `{gone}`" if gone else come and f"added `{come}`"


def _unsolved(trail: Notes) -> list[Note]:
    """The failures that no success has followed, each with the `steps` taken since."""
    failures: dict[str, Note] = {}
    for note in trail.notes:
        if "failed" in note:
            for earlier in failures.values():  # Its command has got further, so later steps are not its fix.
                if earlier["parts"] == note["parts"] and earlier["steps"]:
                    earlier["passed"] = earlier["failed"] != note["failed"]
            failures.setdefault(note["failed"], note | {"steps": []})["at"] = note["at"]
        elif "step" in note:
            for failure in failures.values():
                failure["steps"] += [note["step"]] * (not failure.get("passed"))
        elif "solved" in note:
            failures.pop(note["solved"], None)
    return [each for each in failures.values() if time.time_ns() // 1000 - each["at"] < _PATIENCE]


def _repairs(trail: Notes, unsolved: list[Note], command: str, succeeded: bool) -> list[Signal]:
    """A failure is fixed when its command succeeds. Until then, what was run next is only a lead."""
    acting, step, found = tool_output.acting(command), f"`{one_line_preview(command, _LONGEST_COMMAND)}`", []
    is_step = not all(tool_output.is_check(words) or words[:2] in _SAVING for words in acting)
    for failure in unsolved:
        if succeeded and (retry := _retry(failure["parts"], acting)):
            # With nothing done between, another variable or sudo is the fix; another flag of a check is luck.
            reworded = acting == failure["parts"] and not failure["text"].startswith(step)
            varied = retry == "varied" or (reworded and not failure["steps"])
            trail.note(solved=failure["failed"])
            if steps := _own_steps(failure, [step] if varied else []):
                found.append(_revised(failure, FIXED, "Fixed by", steps))
            is_step = False
        elif is_step and failure is unsolved[-1] and len(failure["steps"]) < _MOST_UNCONFIRMED:
            found.append(
                _revised(failure, TRIED, "Done next, not confirmed as the fix", [*failure["steps"], step])
            )
    if is_step and unsolved:
        trail.note(step=step)
    return found


def _own_steps(failure: Note, retries: list[str]) -> list[str]:
    """Return the steps that fixed this failure: the edits of the file that it names, if there were any.

    After many steps elsewhere, there is no telling which one did it.
    """
    steps = list(dict.fromkeys([*failure["steps"], *retries]))
    named, _, message = failure["text"].partition(" failed with: ")[2].removeprefix("./").partition(":")
    paths = {step: f"/{step.split()[1]}" for step in steps if step.startswith("editing ")}
    if own := [step for step, path in paths.items() if path.endswith(f"/{named}") or named.endswith(path)]:
        return _edits_about(message, own)
    return steps if len(steps) <= _MOST_STEPS else []


def _edits_about(message: str, edits: list[str]) -> list[str]:
    """Return the edits that share the most words with a diagnostic. Its file may have had other errors too.

    If many edits share none, there is no telling which one did it.
    """
    words = {word for word in _WORD.re.findall(message) if len(word) >= MIN_TELLING_WORD}
    shared = {edit: len(words.intersection(_WORD.re.findall(edit.partition(" (")[2]))) for edit in edits}
    best = [edit for edit in edits if shared[edit] == max(shared.values())]
    return best[:MAX_EDITS] if shared[best[0]] or len(best) <= MAX_EDITS else []


def _retry(failed: list[list[str]], acting: list[list[str]]) -> str | None:
    """Whether these commands run the failed ones again: `same`, or `varied` by a flag or another command."""

    def plain(words: list[str]) -> list[str]:
        return [word for word in words if not word.startswith("-")]

    def covers(new: list[str], old: list[str]) -> bool:
        """A check of everything covers a check of a part."""
        if tool_output.is_check(old):
            return plain(old)[: len(plain(new))] == plain(new) and tool_output.is_check(new)
        adds_flags = new[: len(old)] == old and "".join(new[len(old) :]).startswith("-")
        return adds_flags or plain(new) == plain(old)

    if not failed or not any(covers(new, failed[-1]) for new in acting):
        return None
    is_new = [new for new in acting if new not in failed and not tool_output.is_check(new)]
    return "varied" if is_new else "same"


def _revised(failure: Note, stage: str, heading: str, steps: list[str]) -> Signal:
    return Signal("error", f"{failure['text']}\n{heading}: {'; '.join(steps)}", failure["failed"], stage)
