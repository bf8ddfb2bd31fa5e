"""The log of when and where nothing may be captured.

A transcript holds excluded turns too, and may be read long after. So each pause, skipped project and
`capture = false` is logged with the times at which it began and ended, and the turns that a hook saw
meanwhile are barred by their hashes. Hooks load this, so its imports stay light.
"""

import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from memex.domain import filesystem, hooks, setting_files
from memex.domain.errors import InvalidInputError
from memex.domain.hooks import is_agent
from memex.domain.names import digest
from memex.domain.untrusted import Object, text_in
from memex.editors.events import Turn
from memex.ingest import projects
from memex.ingest.projects import Checkout

PAUSE, SKIP, PROJECT_FILE = "pause", "skip", "file"
SECOND = 1_000_000
COARSEST_TIME = SECOND
_NO_END = 2**63


class Rule(NamedTuple):
    """A reason not to capture. `subject` is the pattern of a SKIP, or the path of a PROJECT_FILE."""

    kind: str
    subject: str = ""


class Span(NamedTuple):
    """The time during which a rule was in force."""

    rule: Rule
    start: int
    end: int = _NO_END


class Site(NamedTuple):
    """A directory, with everything that a rule can match: its project and its ancestors.

    `ancestors` include those of the main working tree, whose exclusion holds for its worktrees too.
    """

    directory: Path
    checkout: Checkout
    ancestors: list[Path]

    @classmethod
    def of(cls, directory: Path) -> "Site":
        checkout = projects.checkout_of(directory)
        starts = [directory, directory.resolve()]
        if Path(checkout.git).name == ".git":
            starts.append(Path(checkout.git).parent)
        ancestors = dict.fromkeys(path for start in starts for path in (start, *start.parents))
        return cls(directory, checkout, list(ancestors))

    @property
    def project_files(self) -> list[Path]:
        return [ancestor / setting_files.PROJECT_FILE for ancestor in self.ancestors]

    def matches(self, patterns: Iterable[str]) -> bool:
        """True if one of the patterns of `skip_projects` names the directory, its project or its remote."""
        if not (expanded := [form for pattern in patterns for form in _forms_of(pattern)]):
            return False
        names = [ancestor.as_posix() for ancestor in self.ancestors]
        for folder in filter(None, (self.checkout.folder, self.checkout.remote)):
            for name in (Path(folder), Path(folder.removeprefix("projects/"))):
                names += [part.as_posix() for part in (name, *name.parents)]
        return hooks.matches_any(names, expanded)

    def is_under(self, rule: Rule) -> bool:
        """True if the rule applies to this directory."""
        if rule.kind == PROJECT_FILE:
            return Path(rule.subject).parent in self.ancestors
        return rule.kind == PAUSE or self.matches([rule.subject])


class Exclusions:
    """The log of when each rule was in force. Whoever reads the settings adds what has changed since."""

    def __init__(self) -> None:
        self.spans: list[Span] = []
        self.config_problem = ""
        for line in filesystem.read_json_lines(_spans_file()):
            if isinstance(at := line.get("at"), int):
                self._apply(Rule(text_in(line, "kind"), text_in(line, "subject")), bool(line.get("on")), at)

    def observe_config(self, at: int | None = None) -> bool:
        """Log what config.toml now excludes, as of `at` or its last change. Return True if it changed."""
        path = setting_files.config_path()
        policy = hooks.read_capture_policy(path)
        self.config_problem = policy.problem
        wanted = {Rule(SKIP, pattern) for pattern in policy.skipped}
        if policy.stops_capture:
            wanted.add(Rule(PAUSE))
        in_force = {rule for rule in self._in_force() if rule.kind != PROJECT_FILE}
        for rule in sorted(wanted ^ in_force):
            self._note(rule, rule in wanted, at or _changed_at(path))
        return wanted != in_force

    def observe_project(self, site: Site) -> bool:
        """Log what the files in and above a directory exclude. Return True if one stops capture."""
        in_force, is_stopped = self._in_force(), False
        for path in site.project_files:
            rule, stops = Rule(PROJECT_FILE, str(path)), hooks.read_capture_policy(path).stops_capture
            # Deleting a project does not lift its exclusion.
            stops = stops or (rule in in_force and not path.parent.exists())
            if stops != (rule in in_force):
                self._note(rule, stops, _changed_at(path))
            is_stopped |= stops
        return is_stopped

    def covering(self, site: Site | None, at: int) -> list[Span]:
        """Return the spans that apply at a time and place. If the place is unknown, only pauses do."""
        if at % SECOND == 0:  # A time in whole seconds was rounded down.
            at += SECOND - 1
        return [
            span
            for span in self.spans
            if span.start <= at < span.end and (site.is_under(span.rule) if site else span.rule.kind == PAUSE)
        ]

    def _in_force(self) -> set[Rule]:
        return {span.rule for span in self.spans if span.end == _NO_END}

    def _note(self, rule: Rule, is_on: bool, at: int) -> None:
        self._apply(rule, is_on, at)
        with suppress(OSError):  # The settings still apply, and the next reader tries again.
            filesystem.append_json_lines(_spans_file(), rule._asdict() | {"on": is_on, "at": at})

    def _apply(self, rule: Rule, is_on: bool, at: int) -> None:
        if not is_on:
            self.spans = [
                span._replace(end=at) if (span.rule, span.end) == (rule, _NO_END) else span
                for span in self.spans
            ]
        elif rule not in self._in_force():
            self.spans.append(Span(rule, at))


def after_config_change() -> None:
    """Log a change of config.toml as of the next whole second, and wait until then.

    Some transcripts have times in whole seconds, and each of their turns then falls clearly on one side.
    """
    boundary = (now() // COARSEST_TIME + 1) * COARSEST_TIME
    if Exclusions().observe_config(boundary):
        time.sleep(max(boundary - now(), 0) / SECOND)


def why_not_capturing(directory: Path) -> tuple[str, bool] | None:
    """Return why hooks store nothing in a directory, if so, and whether the cause is a mistake."""
    site = Site.of(directory)
    Exclusions().observe_project(site)
    policies = {path: hooks.read_capture_policy(path) for path in site.project_files}
    if problem := next((policy.problem for policy in policies.values() if policy.problem), ""):
        return problem, True
    if path := next((path for path, policy in policies.items() if policy.stops_capture), None):
        return f"switched off by {path}", False
    try:
        settings = hooks.load(directory)
    except InvalidInputError as error:
        return str(error), True
    if key := next((key for key in ("hooks", "capture") if not settings.values[key]), None):
        return f"switched off by {settings.origins[key]}", False
    if site.matches(settings.values["skip_projects"]):
        return f"this project is among the skip_projects of {settings.origins['skip_projects']}", False
    return None


def exclusions_folder() -> Path:
    """Return the folder of the logs of exclusions, which all knowledge bases share."""
    return setting_files.home_folder() / "excluded"


def now() -> int:
    return time.time_ns() // 1000


def _spans_file() -> Path:
    return exclusions_folder() / "spans.jsonl"


def _changed_at(path: Path) -> int:
    """Return when a file was last written, or else when it was removed from its directory."""
    for candidate in (path, path.parent):
        with suppress(OSError):
            return min(candidate.stat().st_mtime_ns // 1000, now())
    return now()


def _forms_of(pattern: str) -> set[str]:
    """Return a pattern with `~` filled in, and also without symbolic links, as an editor may give a path."""
    path = setting_files.path_of(pattern) if pattern.startswith("~") else Path(pattern)
    return {path.as_posix(), path.resolve().as_posix()} if path.is_absolute() else {path.as_posix()}


# An editor logs a prompt within this long of telling its hook.
MAX_LOGGING_DELAY = 5 * SECOND
# A text this long is not said twice by chance, so it matches even with another time.
MIN_DISTINCT_LENGTH = 40


class BarredTurns:
    """The hashes of the turns that hooks saw while capture was off, so that mining skips them too.

    This covers what no settings file shows, such as MEMEX_HOOKS=off in one agent's environment, and it still
    holds when the conversation is forked. The notes are spread over files by hash, so a look-up reads few.
    """

    def __init__(self) -> None:
        self._cache: dict[Path, dict[str, list[Object]]] = {}

    def add(self, turns: Iterable[Turn]) -> None:
        """Bar turns of a transcript."""
        for turn in turns:
            self._note(turn.text, id=turn.id and digest(turn.id), at=turn.at)

    def add_prompt(self, thread: str, prompt: str) -> None:
        """Bar a prompt that is not in the transcript yet."""
        self._note(prompt, thread=digest(thread), heard=now())

    def has(self, turn: Turn) -> bool:
        """True if the turn is barred."""
        return any(
            _is_the_prompt(note, turn) if "heard" in note else _is_the_turn(note, turn)
            for note in self._notes(turn.text)
        )

    def exempt(self, thread: str, span: Span) -> None:
        """Exempt a conversation from a span, because its own environment or project overrides config.toml."""
        if not self.is_exempt(thread, span):
            self._note(f"\0{thread} {span.rule} {span.start}")

    def is_exempt(self, thread: str, span: Span) -> bool:
        return bool(self._notes(f"\0{thread} {span.rule} {span.start}"))

    def _note(self, text: str, **details: object) -> None:
        key, path = _key_and_file(text)
        filesystem.append_json_lines(path, {"key": key, **details})
        self._cache.pop(path, None)

    def _notes(self, text: str) -> list[Object]:
        key, path = _key_and_file(text)
        if path not in self._cache:
            self._cache[path] = defaultdict(list)
            for note in filesystem.read_json_lines(path):
                self._cache[path][str(note.get("key"))].append(note)
        return self._cache[path].get(key, [])


def _key_and_file(text: str) -> tuple[str, Path]:
    """Return a text's hash, which ignores white space, and the file for notes with that hash."""
    key = digest("".join(text.split()))
    return key, exclusions_folder() / f"turns-{key[:2]}.jsonl"


def _is_the_turn(note: Object, turn: Turn) -> bool:
    """True if a note is of this turn. A fork may have given the turn another id or time."""
    if turn.id and note.get("id"):
        if note["id"] == digest(turn.id):
            return True
    elif len(turn.text) >= MIN_DISTINCT_LENGTH or turn.at is None:
        return True
    # An agent may well say "Done." twice within a second.
    is_time_distinctive = not is_agent(turn.speaker) or bool((turn.at or 0) % SECOND)
    return is_time_distinctive and turn.at is not None and turn.at == note.get("at")


def _is_the_prompt(note: Object, turn: Turn) -> bool:
    """True if a note, made when a hook saw a prompt, is of this turn."""
    if is_agent(turn.speaker):
        return False
    if turn.at is None:
        return True
    delay = turn.at - int(note["heard"])
    return delay <= MAX_LOGGING_DELAY and (
        note["thread"] == digest(turn.thread) or -delay <= MAX_LOGGING_DELAY
    )
