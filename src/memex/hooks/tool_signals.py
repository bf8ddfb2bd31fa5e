"""Finds what is worth storing in tool calls: errors and their fixes, commits, installs and config changes."""

import time
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from memex.domain.categories import FIXED, OPEN, TRIED
from memex.domain.hooks import ToolCall
from memex.hooks.conversation_notes import Note, Notes
from memex.language import tool_output
from memex.text.decoding import normalise_line_ends
from memex.text.echoes import without_echoes
from memex.text.patterns import Lazy, without_colours
from memex.text.secrets import redact, redact_together
from memex.text.tokens import one_line_preview

_CONFIG_FILE = Lazy(
    r"\.(?:toml|ya?ml|ini|cfg|conf|properties|tf|tfvars)$|\.config\.|(?:^|/)(?:\.env|\.\w+rc\b|dockerfile|makefile"
    r"|(?:config|settings)\.(?:py|rb|[jt]s|json|exs)$|package\.json|requirements[\w-]*\.txt)|config[^.]*\.json$"
)
# Any value in such a file may be a secret.
_SECRET_FILE_NAMES = (".env", "secret", "credential", "netrc", "npmrc", "pypirc", ".tfvars")
_GIT_SAVE_COMMANDS = [["git", verb] for verb in ("add", "commit", "push")]
_COMMITTED = Lazy(r"(?m)^\[(?P<branch>[^\]\n]{1,100}) (?P<hash>[0-9a-f]{7,40})\] (?P<subject>.*)", needs="] ")
_MESSAGE = Lazy(r"""(?:-\w*m|--message)[ =](?:"\$\(cat <<'?\w+'?\s+)?["']?(?P<subject>[^"'\n]+)""")
_MAX_OUTPUT_LENGTH = 60_000
_MAX_COMMAND_LENGTH = 160
_MAX_CHANGE_LENGTH = 100
_MAX_FIX_STEPS = 4
# At most this many edits count as a fix. Later ones are mostly for the errors that came next.
MAX_EDITS = 2
MIN_DISTINCTIVE_LENGTH = 5
_WORD = Lazy(r"\w+")
_MAX_UNCONFIRMED_STEPS = 2
# After this long, in microseconds, a success is no longer put down to what was done since the failure.
_MAX_FAILURE_AGE = 4 * 3600 * 1_000_000


class Signal(NamedTuple):
    """Something to store from a tool call.

    An error has a `uri`, by which its fix revises it and by which it is recognised when it recurs. `error` is
    its diagnostic line; without one, a later failure cannot be matched to it. `stage` is OPEN, TRIED or
    FIXED.
    """

    tag: str
    text: str
    uri: str | None = None
    stage: str = ""
    error: str = ""


def signals_of(call: ToolCall, directory: Path, call_notes: Notes, keep_notes: bool) -> list[Signal]:
    """Return the signals in a tool call; most have none. All that is returned or noted is redacted.

    With `keep_notes`, failures and later steps go into `call_notes`, so that a fix can be recognised.
    """
    if call.paths:
        return [] if call.failed or not keep_notes else _edit_signals(call, directory, call_notes)
    acting = tool_output.modifying_commands(call.command)
    if not acting or any(words[0] == "memex" for words in tool_output.simple_commands(call.command)):
        return []
    output = _clean_output(call.output)
    committed = _COMMITTED.search(output) if any("commit" in words[:4] for words in acting) else None
    if not committed and (failure := tool_output.failure_in(output, call.failed)):
        command, output = redact_together(call.command, output)
        # The line is read again, now that its secrets are gone.
        failure = tool_output.failure_in(output, True) or failure._replace(line="")
        signal = _error_signal(one_line_preview(command, _MAX_COMMAND_LENGTH), failure)
        if keep_notes:
            call_notes.note(
                failed=signal.uri, text=signal.text, parts=tool_output.modifying_commands(command)
            )
        return [signal]
    unsolved = _unsolved_failures(call_notes)
    notable = [words for words in acting if _is_notable(words)]
    if not keep_notes or not (unsolved or notable):
        return []
    command, output = redact_together(call.command, output)
    signals = _success_signals(notable, command, output, call.exited_ok)
    return signals + _fix_signals(call_notes, unsolved, command, call.exited_ok)


def signals_in_text(text: str) -> list[Signal]:
    """Return the signals in output that was piped to a hook, with no tool call around it."""
    text = redact(_clean_output(text))
    if failure := tool_output.failure_in(text, None):
        context = text if len(text) <= 2 * len(failure.line) + 300 else failure.line
        return [_error_signal("", failure)._replace(text=context)]
    from memex.language import recognizers

    found, _ = recognizers.find_work_traces(text[:2000], "")
    return [Signal("signal", text[:2000])] if found.things or found.assertions else []


def _clean_output(output: str) -> str:
    """Return output without colours or Memex's own text, and without its middle if it is very long."""
    if len(output) > _MAX_OUTPUT_LENGTH:
        if "<private" in output.lower() or "PRIVATE KEY" in output:  # The cut must not expose either.
            output = redact(output)
        head, tail = output[: _MAX_OUTPUT_LENGTH // 3], output[-_MAX_OUTPUT_LENGTH // 2 :]
        output = head.rpartition("\n")[0] + "\n" + tail.partition("\n")[2]
    return without_echoes(normalise_line_ends(without_colours(output)))


def _error_signal(command: str, failure: tool_output.Failure) -> Signal:
    text = f"`{command}` failed" + (f" with: {failure.line}" if failure.line else "")
    uri = f"error:{tool_output.signature(failure, command)}"
    return Signal("error", text, uri, OPEN, failure.line if failure.is_diagnostic else "")


def uri_of(stored: str) -> str | None:
    """Return the uri of the error that a stored text tells of, as far as its first line shows it."""
    command, _, line = stored.partition("\n")[0].removeprefix("`").partition("` failed with: ")
    failure = tool_output.failure_in(line, True) if line else None
    return _error_signal(command, failure).uri if failure else None


def _is_notable(words: list[str]) -> bool:
    """True for a command that commits, changes a setting or installs named packages."""
    is_commit = words[0] == "git" and "commit" in words[:4] and "--dry-run" not in words
    return (
        is_commit
        or tool_output.sets_config(words)
        or (tool_output.is_install(words) and tool_output.names_packages(words))
    )


def _success_signals(notable: list[list[str]], command: str, output: str, exited_ok: bool) -> list[Signal]:
    """Return the signals for a commit, install or change of setting that succeeded."""
    signals = []
    if any(words[0] == "git" and "commit" in words[:4] for words in notable):
        if match := _COMMITTED.search(output):
            signals.append(
                Signal("commit", f"Commit {match['hash']}: {one_line_preview(match['subject'], 200)}")
            )
        elif exited_ok and "nothing" not in output and (match := _MESSAGE.search(command)):
            signals.append(Signal("commit", f"Committed: {one_line_preview(match['subject'], 200)}"))
    shown = one_line_preview(command, _MAX_COMMAND_LENGTH)
    if any(map(tool_output.is_install, notable)):
        signals.append(Signal("install", f"Ran `{shown}`"))
    elif any(map(tool_output.sets_config, notable)):
        signals.append(Signal("config", f"Changed a setting with `{shown}`"))
    return signals


def _edit_signals(call: ToolCall, directory: Path, call_notes: Notes) -> list[Signal]:
    """Return a signal if a config file was edited. Note any edit as a step towards fixing open failures."""
    paths = [PurePosixPath(path.replace("\\", "/")) for path in call.paths[:10]]
    configs, unsolved = [path for path in paths if _is_config(path)], _unsolved_failures(call_notes)
    if not (configs or unsolved):
        return []
    root = directory.as_posix().rstrip("/") + "/"
    names = redact(", ".join(str(path).removeprefix(root) for path in configs or paths), guess=False)
    change = (
        ""
        if any(part in str(path).lower() for path in paths for part in _SECRET_FILE_NAMES)
        else _describe_edit(call.before, call.after)
    )
    if unsolved:
        call_notes.note(step=f"editing {names}" + (f" ({change})" if change else ""))
    return [Signal("config", f"Changed {names}" + (f": {change}" if change else ""))] if configs else []


def _is_config(path: PurePosixPath) -> bool:
    return "-lock." not in path.name and bool(_CONFIG_FILE.search(str(path).lower()))


def _describe_edit(before: str, after: str) -> str:
    """Describe an edit by the lines that it removed and added."""
    old, new = (list(map(str.strip, redact(_clean_output(text)).split("\n"))) for text in (before, after))
    removed, added = (
        one_line_preview(" ".join(line for line in lines if line not in others), _MAX_CHANGE_LENGTH)
        for lines, others in ((old, set(new)), (new, set(old)))
    )
    if removed and added:
        return f"`{removed}` to `{added}`"
    return f"removed `{removed}`" if removed else added and f"added `{added}`"


def _unsolved_failures(call_notes: Notes) -> list[Note]:
    """Return the recent failures that no success has followed, each with the `steps` taken since."""
    failures: dict[str, Note] = {}
    for note in call_notes.notes:
        if "failed" in note:
            for earlier in failures.values():  # It now fails differently, so later steps are not its fix.
                if earlier["parts"] == note["parts"] and earlier["steps"]:
                    earlier["passed"] = earlier["failed"] != note["failed"]
            failures.setdefault(note["failed"], note | {"steps": []})["at"] = note["at"]
        elif "step" in note:
            for failure in failures.values():
                if not failure.get("passed"):
                    failure["steps"].append(note["step"])
        elif "solved" in note:
            failures.pop(note["solved"], None)
    return [
        failure for failure in failures.values() if time.time_ns() // 1000 - failure["at"] < _MAX_FAILURE_AGE
    ]


def _fix_signals(call_notes: Notes, unsolved: list[Note], command: str, succeeded: bool) -> list[Signal]:
    """Return the signals that revise open failures after a command.

    A failure is fixed when its own command succeeds. Until then, what was run next is stored as unconfirmed.
    """
    acting, step, signals = (
        tool_output.modifying_commands(command),
        f"`{one_line_preview(command, _MAX_COMMAND_LENGTH)}`",
        [],
    )
    is_step = not all(tool_output.is_check(words) or words[:2] in _GIT_SAVE_COMMANDS for words in acting)
    for failure in unsolved:
        if succeeded and (retry := _retry_kind(failure["parts"], acting)):
            # With no step between, a new variable or sudo is the fix. A check's new flag is not.
            reworded = acting == failure["parts"] and not failure["text"].startswith(step)
            varied = retry == "varied" or (reworded and not failure["steps"])
            call_notes.note(solved=failure["failed"])
            if steps := _fixing_steps(failure, [step] if varied else []):
                signals.append(_revised_error(failure, FIXED, "Fixed by", steps))
            is_step = False
        elif is_step and failure is unsolved[-1] and len(failure["steps"]) < _MAX_UNCONFIRMED_STEPS:
            signals.append(
                _revised_error(
                    failure, TRIED, "Done next, not confirmed as the fix", [*failure["steps"], step]
                )
            )
    if is_step and unsolved:
        call_notes.note(step=step)
    return signals


def _fixing_steps(failure: Note, retries: list[str]) -> list[str]:
    """Return the steps that fixed a failure: the edits of the file that it names, if there were any.

    After many steps elsewhere, the fix cannot be told, so none is returned.
    """
    steps = list(dict.fromkeys([*failure["steps"], *retries]))
    named, _, message = failure["text"].partition(" failed with: ")[2].removeprefix("./").partition(":")
    paths = {step: f"/{step.split()[1]}" for step in steps if step.startswith("editing ")}
    if edits := [step for step, path in paths.items() if path.endswith(f"/{named}") or named.endswith(path)]:
        return _edits_about(message, edits)
    return steps if len(steps) <= _MAX_FIX_STEPS else []


def _edits_about(message: str, edits: list[str]) -> list[str]:
    """Return the edits that share the most words with a diagnostic. Its file may have had other errors too.

    If many edits share none, there is no telling which one did it.
    """
    words = {word for word in _WORD.re.findall(message) if len(word) >= MIN_DISTINCTIVE_LENGTH}
    shared = {edit: len(words.intersection(_WORD.re.findall(edit.partition(" (")[2]))) for edit in edits}
    best = [edit for edit in edits if shared[edit] == max(shared.values())]
    return best[:MAX_EDITS] if shared[best[0]] or len(best) <= MAX_EDITS else []


def _retry_kind(failed: list[list[str]], acting: list[list[str]]) -> str | None:
    """Return `same` if these commands rerun the failed ones, `varied` if with a change, and else None."""

    def plain(words: list[str]) -> list[str]:
        return [word for word in words if not word.startswith("-")]

    def covers(new: list[str], old: list[str]) -> bool:
        """True if `new` reruns `old`. A check of everything covers a check of a part."""
        if tool_output.is_check(old):
            return plain(old)[: len(plain(new))] == plain(new) and tool_output.is_check(new)
        adds_flags = new[: len(old)] == old and "".join(new[len(old) :]).startswith("-")
        return adds_flags or plain(new) == plain(old)

    if not failed or not any(covers(new, failed[-1]) for new in acting):
        return None
    is_new = [new for new in acting if new not in failed and not tool_output.is_check(new)]
    return "varied" if is_new else "same"


def _revised_error(failure: Note, stage: str, heading: str, steps: list[str]) -> Signal:
    return Signal("error", f"{failure['text']}\n{heading}: {'; '.join(steps)}", failure["failed"], stage)
