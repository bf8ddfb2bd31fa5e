"""Settings: a flag beats `MEMEX_*`, which beats a project's `memex.toml`, which beats `config.toml`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memex.domain import db_urls, setting_files
from memex.domain.errors import InvalidInputError
from memex.domain.profiles import BUILT_IN, Profile, with_overrides
from memex.domain.setting_files import GENERAL_KEYS, HOOK_KEYS, Layer
from memex.domain.vocabulary import choose

KEYS = GENERAL_KEYS | HOOK_KEYS


@dataclass(frozen=True, kw_only=True, repr=False)  # `db` may hold a password.
class Settings:
    """The value of each setting in `setting_files.GENERAL_KEYS`. Those of `HOOK_KEYS` are in `hooks`.

    `origins` says where each was set. `ignored` names those that an unapproved project file may not set.
    """

    db: str
    kb: str
    vaults: tuple[str, ...]
    model: str
    models: str
    threads: int
    gpu: bool
    disable_semantic: bool
    vector_index: str
    hnsw_m: int
    hnsw_ef_construction: int
    hnsw_ef_search: int
    provider_timeout: int
    provider_calls: int
    anthropic_workspace: str
    agent_calls_a_day: int
    profile: str
    limit: int
    max_tokens: int
    query_log: int
    web: bool
    web_provider: str
    web_min_results: int
    web_max_results: int
    tavily_url: str
    half_life_days: int
    prune_threshold: float
    consolidate_threshold: float
    consolidate_contradictions: bool
    upkeep_hours: int
    backup_mib: int
    wiki_turns: int
    wiki_timeout: int
    wiki_unsandboxed: bool
    socket: str
    log: str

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
        """The `db` setting in a form that any working directory reads alike. A URL keeps its password."""
        return self.db if db_urls.is_url(self.db) else str(self.db_folder)

    @property
    def uses_pgvector(self) -> bool:
        """True on PostgreSQL unless another index is chosen. A folder falls back on the built-in index."""
        return self.vector_index in ("auto", "pgvector") and db_urls.is_url(self.db)

    def value(self, key: str) -> Any:
        """Return a setting's value for display, without the database's password."""
        if key == "db":
            return db_urls.shown(self.db)
        return self.hooks[key] if key in self.hooks else getattr(self, key)

    def profile_named(self, name: str) -> Profile:
        return self.profiles[choose("profile", name, tuple(self.profiles))]


def check_value(key: str, value: Any) -> Any:
    return KEYS[choose("setting", key, tuple(KEYS))].check(key, value)


def load(**flags: str | list[str] | None) -> Settings:
    """Load the settings for the working directory, with these flags on top."""
    return combine(*setting_files.read_layers(KEYS, setting_files.project_files(Path.cwd()), flags))


def combine(layers: list[Layer], ignored: tuple[str, ...] = ()) -> Settings:
    """Check the layers, given weakest first, and combine them into settings."""
    profiles = dict(BUILT_IN)
    for layer in layers:
        setting_files.check_names(layer)
        try:
            _merge_profiles(profiles, layer.values.get("profiles", {}))
        except InvalidInputError as error:
            raise InvalidInputError(f"{layer.origin}: {error}") from None
    values, origins = setting_files.settle(KEYS, layers)
    hook_values = {key: values.pop(key) for key in HOOK_KEYS}
    home = setting_files.home_folder()
    return Settings(
        **values, home=home, hooks=hook_values, profiles=profiles, origins=origins, ignored=ignored
    )


def _merge_profiles(profiles: dict[str, Profile], tables: Any) -> None:
    if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
        raise InvalidInputError("profiles must be tables, as in [profiles.default]")
    for name, overrides in tables.items():
        base = profiles.get(name.lower(), profiles["default"])
        profiles[name.lower()] = with_overrides(name, base, overrides)
