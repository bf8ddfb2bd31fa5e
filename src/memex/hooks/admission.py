"""Decides what may be captured, and for which project: `Admission` for an event, `Router` for a transcript.

The turns of an event that may not be captured are barred, so that they are not mined from the transcript
later. This runs in every hook, even one that is switched off, so its imports stay light.
"""

from pathlib import Path
from typing import Any, NamedTuple

from memex.domain import categories, hooks, setting_files
from memex.domain.errors import InvalidInputError
from memex.domain.hooks import HookEvent, HookSettings, is_agent
from memex.domain.setting_files import INJECT, PROJECT_FILE
from memex.editors.events import Turn
from memex.hooks import exclusions
from memex.hooks.conversation_notes import Notes
from memex.hooks.exclusions import BarredTurns, Exclusions, Site, Span
from memex.ingest import projects
from memex.storage.sqlite.paths import NOTES, hooks_folder

# The most that a hook reads of a transcript, in order to bar its turns.
MAX_BYTES_BARRED = 16 * 2**20
_SAVING_EVENTS = ("stop", "compact")


class Admission:
    """Decides whether one event may be captured. `home` is the directory whose project and settings apply."""

    def __init__(self, event: HookEvent) -> None:
        self._event = event
        self._notes = Notes(exclusions.exclusions_folder() / NOTES, event.conversation)
        here, earlier = Site.of(event.directory), self._last_noted("home")
        # Only another repository changes a conversation's project, so a visit to /tmp does not scatter it.
        self._sites = [here]
        if earlier and earlier != str(event.directory) and not here.checkout.repository_id:
            self._sites.append(Site.of(Path(earlier)))
        self.home = self._sites[-1].directory
        if str(self.home) != earlier and (event.kind != "post" or not earlier):
            self._notes.note(home=str(self.home))

    def admit(self, settings: HookSettings) -> tuple[HookEvent, HookSettings]:
        """Return the event with its project set, and the settings, both without what may not be captured."""
        event, was_tainted = self._event, bool(self._last_noted("tainted"))
        captures = self.decide(settings)
        if (
            was_tainted and event.kind in _SAVING_EVENTS
        ):  # The transcript is still read: each turn is checked.
            event = event._replace(prompt="", answer="", text="")
        if not captures or (was_tainted and event.kind == "post"):
            key = f"on_{event.kind}"
            actions = tuple(action for action in settings.values[key] if action == INJECT)
            settings = settings._replace(values={**settings.values, key: actions, "capture": False})
        return event._replace(project=self._sites[-1].checkout.folder, home=self.home), settings

    def decide(self, settings: HookSettings | None) -> bool:
        """Return whether the event may be captured, and bar its turns if not.

        Unreadable `settings` are None.
        """
        log = Exclusions()
        log.observe_config()
        is_stopped = [log.observe_project(site) for site in self._sites]
        spans = [span for site in self._sites for span in log.covering(site, exclusions.now())]
        captures = (
            settings is not None
            and settings.values["hooks"]
            and settings.values["capture"]
            and not (any(is_stopped) or log.config_problem)
            and not any(site.matches(settings.values["skip_projects"]) for site in self._sites)
        )
        if not captures:
            self._bar(spans)
        elif settings and spans:
            self._exempt(spans, settings)
        self._note_taint(captures)
        if self._event.transcript and self._event.kind in _SAVING_EVENTS:
            self._notes.note(seen=self._event.transcript, size=_file_size(self._event.transcript))
        return bool(captures)

    def _note_taint(self, captures: bool) -> None:
        """Note whether the current exchange is excluded ("tainted").

        One that began in a pause, or has visited an excluded project, stays excluded to its end.
        """
        event, tainted = self._event, self._last_noted("tainted")
        name = event.transcript or event.conversation
        if not captures and event.kind in ("prompt", "post"):
            if not tainted:
                self._notes.note(tainted=name)
        # A subagent stops with a transcript of its own, while the exchange goes on.
        elif tainted and (event.kind == "prompt" or (event.kind == "stop" and tainted == name)):
            self._notes.note(tainted="")

    def _bar(self, spans: list[Span]) -> None:
        """Bar the prompt and, at the end of an answer, every turn that the transcript has gained."""
        event = self._event
        if event.kind == "post" or not event.conversation:
            return
        from memex.editors.events import USER, Turn
        from memex.editors.transcripts.logs import last_events
        from memex.hooks.exclusions import BarredTurns

        for _, prompt, _ in event.pieces:
            BarredTurns().add_prompt(event.conversation, prompt)
        if event.kind not in _SAVING_EVENTS or not event.transcript:
            return
        seen = [note["size"] for note in self._notes.notes if note.get("seen") == event.transcript]
        skip = seen[-1] if seen and seen[-1] <= _file_size(event.transcript) else 0
        events = last_events(event.editor, event.transcript, MAX_BYTES_BARRED, skip)
        turns = [turn for turn in events if isinstance(turn, Turn)]
        # Where it is known when the exclusion began, exchanges from before that are spared.
        began = min((span.start for span in spans), default=0)
        last_request = max((index for index, turn in enumerate(turns) if turn.speaker == USER), default=0)
        BarredTurns().add(
            turn
            for index, turn in enumerate(turns)
            if index >= last_request or turn.at is None or turn.at >= began
        )

    def _exempt(self, spans: list[Span], settings: HookSettings) -> None:
        """Note that a variable or an approved file allows this conversation, despite config.toml."""
        from memex.hooks.exclusions import BarredTurns

        config = str(setting_files.config_path())
        for span in spans:
            keys = ("capture", "hooks") if span.rule.kind == exclusions.PAUSE else ("skip_projects",)
            if any(settings.origins.get(key, config) != config for key in keys):
                BarredTurns().exempt(self._event.conversation, span)

    def _last_noted(self, field: str) -> str:
        """Return the latest noted value of a field, or an empty string."""
        return next((str(note[field]) for note in reversed(self._notes.notes) if field in note), "")


def _file_size(transcript: str) -> int:
    try:
        return Path(transcript).stat().st_size
    except OSError:
        return 0


class _Directory(NamedTuple):
    """What is known of one directory. `is_orphaned` means that it is gone, and of no known repository."""

    site: Site
    is_excluded: bool
    is_orphaned: bool
    skips_tools: bool


class Router:
    """Gives each turn of a transcript its folder, or excludes it.

    `folder` overrides the turns' projects. `hook_folder` is given when a hook has the transcript read, and is
    for turns that name no directory. `target` is the knowledge base's hooks folder; if it is given, projects
    that chose another knowledge base are excluded. `unplaced` collects the directories that are gone and of
    no known repository, with their folders.
    """

    def __init__(
        self, folder: str | None = None, hook_folder: str | None = None, target: Path | None = None
    ) -> None:
        self._folder, self._hook_folder, self._target = folder, hook_folder, target
        self._exclusions, self._barred = Exclusions(), BarredTurns()
        self._exclusions.observe_config()
        self._directories: dict[str, _Directory] = {}
        self.unplaced: dict[str, str] = {}

    def folder_of(self, turn: Turn, state: dict[str, Any]) -> str | None:
        """Return a turn's folder, or None to exclude it. `state` is carried from each turn to the next."""
        # Only another repository changes a conversation's project, so a visit to /tmp does not scatter it.
        if turn.directory and (
            not state.get("home") or self._look_up(turn.directory).site.checkout.repository_id
        ):
            state["home"] = turn.directory
        places = [self._look_up(directory) for directory in {turn.directory, state.get("home")} if directory]
        state["skips_tools"] = any(place.skips_tools for place in places)
        # A reply would give away what it answers, even if it comes after the pause.
        opens_exchange = not is_agent(turn.speaker) and turn.category in (
            "",
            categories.REQUEST,
            categories.CHAT,
        )
        state["is_out"] = self._is_excluded(turn, places) or (
            not opens_exchange and state.get("is_out", False)
        )
        if state["is_out"]:
            return None
        if self._folder is not None:
            return self._folder
        home = self._look_up(state["home"]) if state.get("home") else None
        if home is None or (home.is_orphaned and self._hook_folder is not None):
            return self._hook_folder or ""
        if home.is_orphaned:
            self.unplaced[state["home"]] = home.site.checkout.folder
        return home.site.checkout.folder

    def folder_of_foreign(self, turn: Turn, state: dict[str, Any]) -> str | None:
        """Like `folder_of`, for a remote caller, whose directories are not this machine's."""
        return self.folder_of(turn._replace(directory=""), state)

    def _is_excluded(self, turn: Turn, places: list[_Directory]) -> bool:
        """True if the turn's project is excluded, the turn is barred, or it was said during an exclusion."""
        if any(place.is_excluded for place in places) or self._barred.has(turn):
            return True
        sites: list[Site | None] = [place.site for place in places]
        if not sites and self._hook_folder is not None:  # Else it is an exported chat, which no pause covers.
            sites = [None]
        return turn.at is not None and any(
            not self._barred.is_exempt(turn.thread, span)
            for site in sites
            for span in self._exclusions.covering(site, turn.at)
        )

    def _is_excluded_by_settings(self, settings: hooks.HookSettings | None, site: Site) -> bool:
        """True if a project's settings are unreadable, skip it, or name another knowledge base."""
        if settings is None or site.matches(settings.values["skip_projects"]):
            return True
        has_chosen = any(settings.origins.get(key, "").endswith(PROJECT_FILE) for key in ("db", "kb"))
        # The hook's own project belongs here, since a flag of the hook may overrule the file.
        if not has_chosen or self._target is None or site.checkout.folder == self._hook_folder:
            return False
        return hooks_folder(settings.folder, settings.kb) != self._target

    def _look_up(self, directory: str) -> _Directory:
        if directory not in self._directories:
            if not (path := Path(directory)).is_absolute():  # A path from another operating system.
                path = Path("/", directory.replace("\\", "/")).absolute()
            site = Site.of(path)
            try:
                settings = hooks.load(site.directory)
            except InvalidInputError:
                settings = None
            is_excluded = self._exclusions.observe_project(site) or self._is_excluded_by_settings(
                settings, site
            )
            skips_tools = bool(settings and settings.values["skip_tools"])
            self._directories[directory] = _Directory(
                site, is_excluded, projects.is_orphaned(path), skips_tools
            )
        return self._directories[directory]
