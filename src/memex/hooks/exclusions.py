"""When and where nothing may be captured. A transcript holds such turns too, and may be read long after.

So each pause, skipped project and `capture = false` is noted with the times at which it began and ended.
Hooks load this, so its imports stay light.
"""

import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from memex.domain import hooks, line_files, setting_files
from memex.domain.errors import InvalidInputError
from memex.domain.loose_json import text_in
from memex.ingest import projects
from memex.ingest.checkouts import Checkout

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
        return hooks.matches(names, expanded)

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
        for line in line_files.read(_spans_file()):
            if isinstance(at := line.get("at"), int):
                self._apply(Rule(text_in(line, "kind"), text_in(line, "subject")), bool(line.get("on")), at)

    def observe_config(self, at: int | None = None) -> bool:
        """Log what config.toml now excludes, as of `at` or its last change. Return True if it changed."""
        path = setting_files.config_path()
        policy = hooks.wish_of(path)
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
            rule, stops = Rule(PROJECT_FILE, str(path)), hooks.wish_of(path).stops_capture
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
            line_files.append(_spans_file(), rule._asdict() | {"on": is_on, "at": at})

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
    policies = {path: hooks.wish_of(path) for path in site.project_files}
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


def folder() -> Path:
    """Return the folder of the logs of exclusions, which all knowledge bases share."""
    return setting_files.home_folder() / "excluded"


def now() -> int:
    return time.time_ns() // 1000


def _spans_file() -> Path:
    return folder() / "spans.jsonl"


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
