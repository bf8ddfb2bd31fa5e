"""Settings: a flag beats `MEMEX_*`, which beats a project's `memex.toml`, which beats `config.toml`."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from memex.domain import db_urls, hooks, limits, setting_files
from memex.domain.errors import InvalidInputError
from memex.domain.names import DEFAULT_KB
from memex.domain.profiles import BUILT_IN, Profile, with_overrides
from memex.domain.setting_files import Key, Layer
from memex.domain.vocabulary import choose


def _setting(default: Any, description: str, **checks: Any) -> Any:
    return field(default=default, metadata={"key": Key(default, description, **checks)})


@dataclass(frozen=True, kw_only=True, repr=False)  # `db` may hold a password.
class Settings:
    db: str = _setting("", "Folder or PostgreSQL URL of the knowledge bases; empty means MEMEX_HOME")
    kb: str = _setting(DEFAULT_KB, "Knowledge base to use")
    vaults: tuple[str, ...] = _setting(
        (), "Folders of notes to search, besides the attached ones", separator=os.pathsep
    )
    model: str = _setting("granite-small-r2", "Embedding model for new knowledge bases")
    models: str = _setting("", "Folder that caches models; empty means the user's cache folder")
    threads: int = _setting(0, "Threads for embedding; 0 means one a core, up to 8", highest=256)
    gpu: bool = _setting(False, "Run local models on a GPU; it needs a GPU build of ONNX Runtime")
    disable_semantic: bool = _setting(False, "Never download, load or run an embedding model")
    vector_index: str = _setting(
        "auto",
        "What finds the nearest vectors; auto means pgvector on PostgreSQL, else built-in",
        words=("auto", "built-in", "pgvector", "sqlite-vec", "chroma", "custom/NAME"),
    )
    hnsw_m: int = _setting(16, "Links of each vector in an HNSW index", lowest=2, highest=100)
    hnsw_ef_construction: int = _setting(100, "Candidates while it is built", lowest=4, highest=1000)
    hnsw_ef_search: int = _setting(200, "Candidates while it is searched", lowest=1, highest=1000)
    provider_timeout: int = _setting(600, "Seconds that a provider has to answer", lowest=1, highest=3600)
    provider_calls: int = _setting(4, "Most calls at once to one provider", lowest=1, highest=256)
    anthropic_workspace: str = _setting("", "The workspace's id, for an Anthropic key that spans several")
    agent_calls_a_day: int = _setting(
        20, "Most calls a day to your own agent, when it is the LLM", lowest=1, highest=10_000
    )
    profile: str = _setting("default", "Ranking profile")
    limit: int = _setting(10, "Most hits of a search", lowest=1, highest=limits.RESULTS)
    max_tokens: int = _setting(2000, "Token budget of an MCP result", lowest=1, highest=2**31)
    query_log: int = _setting(200, "Recent searches to keep; 0 keeps none", highest=100_000)
    web: bool = _setting(False, "Search the web when the memory has too little")
    web_provider: str = _setting("duckduckgo", "Who searches the web", words=("duckduckgo", "tavily"))
    web_min_results: int = _setting(1, "With fewer local hits, search the web", lowest=1, highest=1000)
    web_max_results: int = _setting(5, "Most results from the web", lowest=1, highest=20)
    tavily_url: str = _setting("https://api.tavily.com", "Where Tavily, or a gateway to it, answers")
    half_life_days: int = _setting(
        60, "Days in which an unused memory's strength halves", lowest=1, highest=36500
    )
    prune_threshold: float = _setting(0.05, "Prune archives what is weaker")
    consolidate_threshold: float = _setting(0.92, "Consolidate merges what is this similar")
    consolidate_contradictions: bool = _setting(True, "Consolidate also links records that contradict")
    upkeep_hours: int = _setting(0, "Hours between a server's rounds of upkeep; 0 means none", highest=8760)
    backup_mib: int = _setting(
        2048, "Room for a knowledge base's rolling backups; 0 takes none", highest=2**24
    )
    wiki_turns: int = _setting(60, "Most turns of a wiki's agent in one job", lowest=1, highest=10_000)
    wiki_timeout: int = _setting(
        1200, "Seconds that a wiki's agent has for one job", lowest=1, highest=86_400
    )
    wiki_unsandboxed: bool = _setting(False, "Run Claude Code on your wikis even where there is no sandbox")
    socket: str = _setting("", "The shared daemon's socket, through which memex wiki then works")
    log: str = _setting("warning", "Log level on standard error", words=("debug", "info", "warning", "error"))

    home: Path
    hooks: Mapping[str, Any]
    profiles: Mapping[str, Profile]
    origins: Mapping[str, str]
    ignored: tuple[str, ...]

    @property
    def db_folder(self) -> Path:
        return setting_files.db_folder(self.db) if self.db else self.home

    @property
    def db_place(self) -> str:
        """`db` as any process would take it, whatever its directory. A URL keeps its password."""
        return self.db if db_urls.is_url(self.db) else str(self.db_folder)

    @property
    def uses_pgvector(self) -> bool:
        """A folder cannot, and falls back on the built-in index."""
        return self.vector_index in ("auto", "pgvector") and db_urls.is_url(self.db)

    def value(self, key: str) -> Any:
        """As it may be shown."""
        if key == "db":
            return db_urls.shown(self.db)
        return self.hooks[key] if key in self.hooks else getattr(self, key)

    def profile_named(self, name: str) -> Profile:
        return self.profiles[choose("profile", name, tuple(self.profiles))]


KEYS: dict[str, Key] = {entry.name: entry.metadata["key"] for entry in fields(Settings) if entry.metadata}
KEYS |= hooks.KEYS


def check_value(key: str, value: Any) -> Any:
    return KEYS[choose("setting", key, tuple(KEYS))].check(key, value)


def check_names(path: Path, names: Iterable[str]) -> None:
    """Raise `InvalidInputError` for a name in this file that is no setting."""
    for name in names:
        try:
            choose("setting", name, tuple(KEYS))
        except InvalidInputError as error:
            raise InvalidInputError(f"{path}: {error}") from None


def project_files() -> list[Path]:
    """Return the `memex.toml` files that count in the working directory, weakest first."""
    return setting_files.repository_files(Path.cwd()) or [Path(setting_files.PROJECT_FILE).absolute()]


def load(**flags: str | list[str] | None) -> Settings:
    return combine(*setting_files.read_layers(KEYS, project_files(), flags))


def combine(layers: list[Layer], ignored: tuple[str, ...] = ()) -> Settings:
    """Settings from layers, weakest first."""
    profiles = dict(BUILT_IN)
    for layer in layers:
        try:
            for key, value in layer.values.items():
                if key == "profiles":
                    _merge_profiles(profiles, value)
                else:
                    choose("setting", key, tuple(KEYS))
        except InvalidInputError as error:
            raise InvalidInputError(f"{layer.origin}: {error}") from None
    values, origins = setting_files.settle(KEYS, layers)
    of_hooks = {key: values.pop(key) for key in hooks.KEYS}
    home = setting_files.home_folder()
    return Settings(**values, home=home, hooks=of_hooks, profiles=profiles, origins=origins, ignored=ignored)


def _merge_profiles(profiles: dict[str, Profile], tables: Any) -> None:
    if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
        raise InvalidInputError("profiles must be tables, as in [profiles.default]")
    for name, overrides in tables.items():
        base = profiles.get(name.lower(), profiles["default"])
        profiles[name.lower()] = with_overrides(name, base, overrides)
