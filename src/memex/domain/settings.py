"""The loaded settings, and the ranking profiles that they define.

A flag beats `MEMEX_*`, which beats a project's `memex.toml`, which beats `config.toml`.
"""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from memex.domain import setting_files
from memex.domain.errors import InvalidInputError
from memex.domain.names import choose
from memex.domain.setting_files import GENERAL_KEYS, HOOK_KEYS, Layer


@dataclass(frozen=True, kw_only=True)
class Profile:
    """The weights with which search combines its channels' scores and other signals."""

    fusion: str = "score"
    keyword: float = 0.35
    exact: float = 0.25
    semantic: float = 0.65
    facts: float = 0.5
    graph: float = 0.15
    # Each of these four scales a group of the ranker's signals; 0 switches it off.
    conversation: float = 1.0
    dates: float = 1.0
    hops: float = 1.0
    rerank: float = 0.0
    # How far a later statement is lifted towards an earlier one that it restates: 1 puts it just above.
    later: float = 1.0
    # Shares of the final score, for strength (at this half-life) and for use; relevance has the rest.
    recency: float = 0.01
    use: float = 0.0
    half_life_days: float = 90.0
    # A hit is cut when its relevance is under this share of the best hit's.
    gap: float = 0.3


BUILT_IN_PROFILES = {
    "default": Profile(),
    "precise": Profile(rerank=1.0),
    "code": Profile(keyword=0.5, exact=1.0, semantic=0.5, recency=0.0),
    "recency": Profile(recency=0.4, half_life_days=14.0),
    "rrf": Profile(
        fusion="rank",
        keyword=1.0,
        exact=1.0,
        semantic=1.0,
        facts=1.0,
        graph=1.0,
        conversation=0.0,
        dates=0.0,
        hops=0.0,
        later=0.0,
        recency=0.0,
        gap=0.0,
    ),
    "blend": Profile(recency=0.25, use=0.15, half_life_days=30.0),
}


def with_overrides(name: str, base: Profile, overrides: Mapping[str, Any]) -> Profile:
    """Return the `base` profile with the user's overrides, after checking them."""
    keys, checked = tuple(field.name for field in fields(Profile)), dict[str, Any]()
    for given, value in overrides.items():
        if (key := choose(f"key of profile {name}", given, keys)) == "fusion":
            checked[key] = choose("fusion", value, ("score", "rank"))
        elif type(value) in (int, float) and 0 <= value <= sys.float_info.max:
            checked[key] = value
        else:
            raise InvalidInputError(f"profiles.{name}.{key} must be a number of 0 or more, not {value!r}")
    profile = replace(base, **checked)
    if profile.recency + profile.use > 1 or profile.gap > 1 or not profile.half_life_days:
        raise InvalidInputError(
            f"in profiles.{name}, recency + use and gap must be at most 1, and half_life_days above 0"
        )
    return profile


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
        return self.db if setting_files.is_db_url(self.db) else str(self.db_folder)

    @property
    def uses_pgvector(self) -> bool:
        """True on PostgreSQL unless another index is chosen. A folder falls back on the built-in index."""
        return self.vector_index in ("auto", "pgvector") and setting_files.is_db_url(self.db)

    def value(self, key: str) -> Any:
        """Return a setting's value for display, without the database's password."""
        if key == "db":
            return setting_files.printable_db(self.db)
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
    profiles = dict(BUILT_IN_PROFILES)
    for layer in layers:
        setting_files.check_names(layer)
        try:
            _merge_profiles(profiles, layer.values.get("profiles", {}))
        except InvalidInputError as error:
            raise InvalidInputError(f"{layer.origin}: {error}") from None
    values, origins = setting_files.resolve_layers(KEYS, layers)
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
