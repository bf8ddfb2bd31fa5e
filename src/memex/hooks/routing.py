"""Which project each turn of a transcript belongs to, and whether it may be kept at all."""

from pathlib import Path
from typing import Any, NamedTuple

from memex.domain import categories, hooks
from memex.domain.errors import InvalidInputError
from memex.domain.hooks import is_agent
from memex.domain.setting_files import PROJECT_FILE
from memex.editors.events import Turn
from memex.hooks.barred_turns import BarredTurns
from memex.hooks.exclusions import Exclusions, Site
from memex.ingest import projects
from memex.storage.sqlite.places import hooks_folder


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
        opens_exchange = not is_agent(turn.speaker) and turn.category in ("", categories.REQUEST)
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
