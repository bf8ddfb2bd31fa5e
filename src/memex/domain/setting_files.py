"""The table of settings, and the loader that finds, reads and checks them.

The `db` setting may be a URL with a password, so no message here quotes it. Hooks load this module, so its
imports stay light.
"""

import hashlib
import os
import re
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from memex.domain import limits
from memex.domain.errors import InvalidInputError
from memex.domain.filesystem import repository_root
from memex.domain.names import DEFAULT_KB, choose, digest

DB_URL_FORM = "postgresql://USER:PASSWORD@HOST:PORT/DATABASE"

_SCHEMES = ("postgresql://", "postgres://")
_SECRET_PARAMETERS = ("password", "secret", "_key")


def is_db_url(db: str) -> bool:
    """True if the `db` setting is meant as a URL.

    That includes a mistyped one and libpq's `host=...` form, which must not become the name of a folder.
    """
    return "://" in db or db.startswith(("postgresql:", "postgres:", "host=", "dbname=")) or "password=" in db


def without_password(url: str) -> str:
    """Check a database URL, and return it without its password and secret parameters.

    The check is needed because libpq would take part of an unescaped password for the host, and quote it.
    """
    if not url.startswith(_SCHEMES):
        raise InvalidInputError(f"the database must be a folder or a PostgreSQL URL, written {DB_URL_FORM}")
    scheme, _, rest = url.partition("://")
    login, at, location = rest.rpartition("@")
    address, _, query = location.partition("?")
    pairs = query.split("&") if query else []
    if re.search("[@/?]", login) or not all("=" in pair for pair in pairs):
        raise InvalidInputError(
            "the database URL is ambiguous; in a name or password, write @ as %40, / as %2F, ? as %3F"
            " and & as %26"
        )
    hosts = address.partition("/")[0].split(",")
    if not all(re.fullmatch(r"(?:\[[^\]]*\]|[^:]*)(?::\d*)?", host) for host in hosts):
        raise InvalidInputError(f"the database URL's port is not a number; write it as {DB_URL_FORM}")
    safe_query = "&".join(
        pair for pair in pairs if not pair.partition("=")[0].lower().endswith(_SECRET_PARAMETERS)
    )
    bare = f"{scheme}://{login.partition(':')[0]}{at}{address}"
    return f"{bare}?{safe_query}" if safe_query else bare


def has_password(db: str) -> bool:
    return printable_db(db) != db


def printable_db(db: str) -> str:
    """Return the `db` setting without any password, fit to print even if it is malformed."""
    try:
        return without_password(db) if is_db_url(db) else db
    except InvalidInputError:
        return "(not a valid URL)"


PROJECT_FILE = "memex.toml"
SHARE_FOLDER = "share_folder"
# What a hook may do on an event.
CAPTURE, MINE, DIARY, INJECT = "capture", "mine", "diary", "inject"
DEADLINE_MS = 1700
# A project's file may come from a stranger: until it is approved it can only rank, budget and capture less.
# Whoever uses `share_folder` checks that it stays in the repository.
_UNRESTRICTED_KEYS = ("profile", "profiles", "limit", "max_tokens", "inject_tokens", SHARE_FOLDER)
_NARROWING_KEYS = (
    "hooks",
    "capture",
    "skip_projects",
    "skip_tools",
    "on_start",
    "on_prompt",
    "on_post",
    "on_compact",
    "on_stop",
)
_PATH_KEYS = ("db", "models", "vaults")
_SWITCH_WORDS = {"1": True, "true": True, "yes": True, "on": True}
_SWITCH_WORDS |= {"0": False, "false": False, "no": False, "off": False}


class Key(NamedTuple):
    """The definition of a setting. It has the type of its default, where a tuple is a list of texts.

    `words` are the values that it allows. In `custom/NAME`, any name will do.
    """

    default: Any
    description: str
    lowest: int = 0
    highest: int = 0
    words: tuple[str, ...] = ()
    separator: str = ","

    def check(self, name: str, value: Any) -> Any:
        """Check a value, which may be text from a flag or variable, and return it in the setting's type."""
        if isinstance(self.default, bool):
            return _SWITCH_WORDS[choose(f"value of {name}", str(value), tuple(_SWITCH_WORDS))]
        if isinstance(self.default, int):
            return limits.check_count(name, _as_number(int, value), self.lowest, self.highest)
        if isinstance(self.default, float):
            if type(share := _as_number(float, value)) not in (int, float) or not 0 <= share <= 1:
                raise InvalidInputError(f"{name} must be a number from 0 to 1, not {value!r}")
            return float(share)
        if isinstance(self.default, tuple):
            items = value if isinstance(value, list) else self._check_text(name, value).split(self.separator)
            return tuple(self._check_word(name, item) for item in limits.check_labels(name, items))
        return self._check_word(name, self._check_text(name, value))

    def _check_text(self, name: str, value: Any) -> str:
        if not isinstance(value, str):
            raise InvalidInputError(f"{name} must be text, not {value!r}")
        return value

    def _check_word(self, name: str, value: str) -> str:
        prefix, _, own_name = value.partition("/")
        if self.words and not (own_name and f"{prefix}/NAME" in self.words):
            return choose(f"value of {name}", value, self.words)
        if any(character < " " for character in value):  # In TOML, "C:\temp" holds a tab.
            raise InvalidInputError(
                f"{name} holds a control character; in TOML, write a path in 'single quotes'"
            )
        return value


def _as_number(number: type[int | float], value: Any) -> Any:
    """Return a text as a number if it is one, and any other value unchanged."""
    try:
        return number(value) if isinstance(value, str) else value
    except ValueError:
        return value


# Each of these is also a field of `settings.Settings`.
GENERAL_KEYS = {
    "db": Key("", "Folder or PostgreSQL URL of the knowledge bases; empty means MEMEX_HOME"),
    "kb": Key(DEFAULT_KB, "Knowledge base to use"),
    "vaults": Key((), "Folders of notes to search, besides the attached ones", separator=os.pathsep),
    "model": Key("granite-small-r2", "Embedding model for new knowledge bases"),
    "models": Key("", "Folder that caches models; empty means the user's cache folder"),
    "threads": Key(0, "Threads for embedding; 0 means one a core, up to 8", highest=256),
    "gpu": Key(False, "Run local models on a GPU; it needs a GPU build of ONNX Runtime"),
    "disable_semantic": Key(False, "Never download, load or run an embedding model"),
    "vector_index": Key(
        "auto",
        "What finds the nearest vectors; auto means pgvector on PostgreSQL, else built-in",
        words=("auto", "built-in", "pgvector", "sqlite-vec", "chroma", "custom/NAME"),
    ),
    "hnsw_m": Key(16, "Links of each vector in an HNSW index", lowest=2, highest=100),
    "hnsw_ef_construction": Key(100, "Candidates while it is built", lowest=4, highest=1000),
    "hnsw_ef_search": Key(200, "Candidates while it is searched", lowest=1, highest=1000),
    "provider_timeout": Key(600, "Seconds that a provider has to answer", lowest=1, highest=3600),
    "provider_calls": Key(4, "Most calls at once to one provider", lowest=1, highest=256),
    "anthropic_workspace": Key("", "The workspace's id, for an Anthropic key that spans several"),
    "agent_calls_a_day": Key(
        20, "Most calls a day to your own agent, when it is the LLM", lowest=1, highest=10_000
    ),
    "profile": Key("default", "Ranking profile"),
    "limit": Key(10, "Most hits of a search", lowest=1, highest=limits.MAX_RESULTS),
    "max_tokens": Key(2000, "Token budget of an MCP result", lowest=1, highest=2**31),
    "query_log": Key(200, "Recent searches to keep; 0 keeps none", highest=100_000),
    "web": Key(False, "Search the web when the memory has too little"),
    "web_provider": Key("duckduckgo", "Who searches the web", words=("duckduckgo", "tavily")),
    "web_min_results": Key(1, "With fewer local hits, search the web", lowest=1, highest=1000),
    "web_max_results": Key(5, "Most results from the web", lowest=1, highest=20),
    "tavily_url": Key("https://api.tavily.com", "Where Tavily, or a gateway to it, answers"),
    "half_life_days": Key(60, "Days in which an unused memory's strength halves", lowest=1, highest=36500),
    "prune_threshold": Key(0.05, "Prune archives what is weaker"),
    "consolidate_threshold": Key(0.92, "Consolidate merges what is this similar"),
    "consolidate_contradictions": Key(True, "Consolidate also links records that contradict"),
    "upkeep_hours": Key(0, "Hours between a server's rounds of upkeep; 0 means none", highest=8760),
    "backup_mib": Key(2048, "Room for a knowledge base's rolling backups; 0 takes none", highest=2**24),
    "wiki_turns": Key(60, "Most turns of a wiki's agent in one job", lowest=1, highest=10_000),
    "wiki_timeout": Key(1200, "Seconds that a wiki's agent has for one job", lowest=1, highest=86_400),
    "wiki_unsandboxed": Key(False, "Run Claude Code on your wikis even where there is no sandbox"),
    "socket": Key("", "The shared daemon's socket, through which memex wiki then works"),
    "log": Key("warning", "Log level on standard error", words=("debug", "info", "warning", "error")),
}


def _actions(description: str, *possible: str) -> Key:
    return Key(possible, description, words=(*possible, "none"))


HOOK_KEYS = {
    "hooks": Key(True, "Whether hooks do anything"),
    "capture": Key(True, "Whether hooks store anything; false pauses capture and keeps recall"),
    "skip_projects": Key((), "Directories or project folders that record nothing; * matches anything"),
    "skip_tools": Key((), "Tools whose calls are never captured; * matches anything"),
    SHARE_FOLDER: Key("docs/memory", "Folder of a repository that holds what its team shares"),
    "on_start": _actions("Actions when a conversation starts", INJECT),
    "on_prompt": _actions("Actions on a prompt", CAPTURE, MINE, INJECT),
    "on_post": _actions("Actions after a tool call", CAPTURE, INJECT),
    "on_compact": _actions("Actions on a compaction", CAPTURE, MINE, DIARY),
    "on_stop": _actions("Actions when the agent has answered", CAPTURE, MINE, DIARY),
    "inject_tokens": Key(800, "Token budget of what a hook injects", lowest=100, highest=2400),
    "hook_deadline_ms": Key(DEADLINE_MS, "Time after which a hook gives up", lowest=100, highest=600_000),
}


class Layer(NamedTuple):
    """The settings from one file, variable or set of flags.

    With `only_narrows`, they can only capture less.
    """

    origin: str
    values: dict[str, Any]
    only_narrows: bool = False


def path_of(named: str) -> Path:
    """Return the path as an absolute one, with `~` expanded."""
    try:
        return Path(named).expanduser().absolute()
    except RuntimeError:
        raise InvalidInputError(f"the home folder in {named!r} is not known; write the path out") from None


def home_folder() -> Path:
    return path_of(os.environ.get("MEMEX_HOME") or "~/.memex")


def config_path() -> Path:
    return home_folder() / "config.toml"


def project_files(directory: Path, *, for_hook: bool = False) -> list[Path]:
    """Return each place where a `memex.toml` counts, from the top of the repository down to the directory.

    Outside a repository, a command reads only the directory's own. A hook reads all those above it too,
    because an agent moves into subfolders by itself.
    """
    top = repository_root(directory) or (Path(directory.anchor) if for_hook else directory)
    folders = (*reversed(directory.parents), directory)
    return [folder / PROJECT_FILE for folder in folders if folder.is_relative_to(top)]


def db_folder(db: str) -> Path:
    """Return the local folder for the `db` setting.

    For a URL, it holds only what stays on this machine: the hooks' spool, backups and staged imports.
    """
    if is_db_url(db):
        return home_folder() / "servers" / digest(without_password(db).partition("?")[0])
    return path_of(db) if db else home_folder()


def fingerprint(path: Path) -> str:
    """Return a hash of the file. An approval is tied to it, and so lapses when the file changes."""
    return hashlib.sha256(path.read_bytes()).hexdigest()


def read_text(path: Path) -> str:
    """Return the text of a UTF-8 file, or an empty string if there is no such file."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):  # A repository can hold a link to a device.
            raise InvalidInputError(f"{path} is not a file; remove it")
        return path.read_text("utf-8").removeprefix("\ufeff")
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except UnicodeDecodeError:
        raise InvalidInputError(f"{path} is not UTF-8; save it as UTF-8") from None
    except OSError as error:
        raise InvalidInputError(f"cannot read {path}: {error.strerror}") from None


def read_file(path: Path) -> dict[str, Any]:
    return parse_file(path, read_text(path))


def parse_file(path: Path, text: str) -> dict[str, Any]:
    """Parse a settings file's text. Keys are lower-cased, and relative paths start from its folder."""
    if not text:  # Most files are absent, and a hook is then spared the import.
        return {}
    import tomllib

    try:
        values = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        hint = "; write a path in 'single quotes'" if "\\" in text else ""
        raise InvalidInputError(f"{path} is not valid TOML: {error}{hint}") from None
    values = {key.strip().lower(): value for key, value in values.items()}
    if isinstance(values.get("vaults"), str):
        values["vaults"] = values["vaults"].split(os.pathsep)
    return values | {key: _resolve_paths(path.parent, values[key]) for key in _PATH_KEYS if key in values}


def _resolve_paths(folder: Path, named: Any) -> Any:
    """Resolve a relative path, or each one in a list, against `folder`."""
    if isinstance(named, list):
        return [_resolve_paths(folder, item) if isinstance(item, str) else item for item in named]
    if not isinstance(named, str) or named.strip()[:1] in ("", "~") or is_db_url(named):
        return named
    return str(folder / named)


def read_layers(
    keys: Iterable[str],
    files: Iterable[Path],
    flags: Mapping[str, str | list[str] | None],
    strict: bool = False,
) -> tuple[list[Layer], tuple[str, ...]]:
    """Return the layers, weakest first, and the keys that an unapproved project file may not set.

    With `strict`, a lapsed approval is an error if it would send a project's data to another knowledge base.
    """
    user = read_file(config_path())
    approved = user.pop("approved", {})
    layers, ignored = [Layer(str(config_path()), user)], list[str]()
    for path in files:
        values = read_file(path)
        approval = _approval_of(path, approved) if values else None
        if not values or (approval and approval == fingerprint(path)):
            layers.append(Layer(str(path), values))
            continue
        if approval and strict and ("db" in values or "kb" in values):
            raise InvalidInputError(
                f"{path} names a knowledge base, and has changed since you approved it; "
                "there, run: memex config approve"
            )
        local_vaults = ("vaults",) if _are_inside(values.get("vaults"), path.parent) else ()
        for allowed in ((*_UNRESTRICTED_KEYS, *local_vaults), _NARROWING_KEYS):
            taken = {key: values.pop(key) for key in allowed if key in values}
            layers.append(Layer(str(path), taken, only_narrows=allowed is _NARROWING_KEYS))
        ignored += values
    variables = {key: f"MEMEX_{key.upper()}" for key in keys}
    layers += [
        Layer(name, {key: os.environ[name]}) for key, name in variables.items() if os.environ.get(name)
    ]
    layers.append(Layer("flag", {key: value for key, value in flags.items() if value is not None}))
    return layers, tuple(ignored)


def _approval_of(path: Path, approved: Any) -> Any:
    """Return the fingerprint with which a file was approved, here or in the main tree of this worktree."""
    if not isinstance(approved, dict) or not approved:
        return None
    if str(path) in approved:
        return approved[str(path)]
    top = repository_root(path.parent) or path.parent
    pointer = read_text(top / ".git") if (top / ".git").is_file() else ""
    git, is_a_worktree, _ = pointer.removeprefix("gitdir:").strip().rpartition("/.git/worktrees/")
    return approved.get(str((top / git).resolve() / path.relative_to(top))) if is_a_worktree else None


def _are_inside(folders: Any, tree: Path) -> bool:
    """True if `folders` is a list of paths inside `tree`. Only such vaults need no approval."""
    return isinstance(folders, list) and all(
        isinstance(folder, str)
        and folder.isprintable()
        and folder == folder.strip()
        and Path(folder).is_absolute()
        and Path(os.path.realpath(folder)).is_relative_to(tree.resolve())
        for folder in folders
    )


def check_names(layer: Layer) -> None:
    """Raise `InvalidInputError` if the layer has a name that is no setting."""
    try:
        for name in layer.values:
            if name != "profiles":
                choose("setting", name, (*GENERAL_KEYS, *HOOK_KEYS))
    except InvalidInputError as error:
        raise InvalidInputError(f"{layer.origin}: {error}") from None


def resolve_layers(keys: Mapping[str, Key], layers: Iterable[Layer]) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the checked value of each key, and the origin of each value that a layer set."""
    values, origins = {name: key.default for name, key in keys.items()}, {}
    for origin, layer, only_narrows in layers:
        for name, given in ((name, given) for name, given in layer.items() if name in keys):
            try:
                value = keys[name].check(name, given)
            except InvalidInputError as error:
                raise InvalidInputError(f"{origin}: {error}") from None
            values[name] = _narrowed(name, values[name], value) if only_narrows else value
            origins[name] = origin
    return values, origins


def _narrowed(name: str, before: Any, wanted: Any) -> Any:
    """Combine an unapproved file's value with the earlier one, so that hooks can only do less."""
    if name in ("skip_projects", "skip_tools"):
        return (*before, *wanted)
    return (
        (before and wanted)
        if isinstance(before, bool)
        else tuple(action for action in before if action in wanted)
    )
