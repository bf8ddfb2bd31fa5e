"""Decides whether a hook may capture its event, and for which project.

If it may not, the turns are barred, so that they are not mined from the transcript later. This runs in every
hook, even one that is switched off, so its imports stay light.
"""

from pathlib import Path

from memex.domain import setting_files
from memex.domain.hooks import HookEvent, HookSettings
from memex.domain.setting_files import INJECT
from memex.hooks import exclusions
from memex.hooks.conversation import Notes
from memex.hooks.exclusions import Exclusions, Site, Span
from memex.storage.sqlite.places import NOTES

# The most that a hook reads of a transcript, in order to bar its turns.
MAX_BYTES_BARRED = 16 * 2**20
_SAVING_EVENTS = ("stop", "compact")


class Admission:
    """Decides whether one event may be captured. `home` is the directory whose project and settings apply."""

    def __init__(self, event: HookEvent) -> None:
        self._event = event
        self._notes = Notes(exclusions.folder() / NOTES, event.conversation)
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
        return event._replace(project=self._sites[-1].checkout.folder), settings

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
        from memex.editors.transcripts.tail import last_events
        from memex.hooks.barred_turns import BarredTurns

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
        from memex.hooks.barred_turns import BarredTurns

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
