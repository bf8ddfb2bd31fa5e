"""Finds other programs' memories, and tells which kind a path holds and which project a record has.

The formats themselves are in `readers/`. Nothing here writes to what it reads.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from itertools import chain, islice
from pathlib import Path

from memex.domain import limits
from memex.domain.errors import InvalidInputError, MemexError
from memex.domain.filesystem import repository_root
from memex.domain.untrusted import Object, object_in, text_in
from memex.editors import catalog
from memex.editors.settings_files import Machine, Servers
from memex.ingest import files, projects, record_files
from memex.ingest.readers import memory_notes, memory_records
from memex.ingest.readers.memory_notes import BASIC_MEMORY, CLAUDE_CODE, INDEX
from memex.ingest.readers.memory_records import CLAUDE_MEM, MCP_MEMORY, MEM0, Memory, Store
from memex.ingest.readers.rule_files import RULE_FILES
from memex.ingest.record_files import Located
from memex.storage.sqlite import foreign
from memex.text.decoding import decode

MAX_JSON_BYTES = 256 * limits.MIB
MAX_DATABASE_BYTES = 4096 * limits.MIB
# Where mem0 keeps its vector store unless it is told another place, on every system.
MEM0_VECTORS = Path("/tmp/qdrant")

_CLAUDE_MEM_FILE, _MEM0_FILE, _MCP_FILES = "claude-mem.db", "history.db", ("memory.jsonl", "memory.json")
_COLLECTIONS = (
    "storage.sqlite",
    "*/storage.sqlite",
    "collection/*/storage.sqlite",
    "*/collection/*/storage.sqlite",
)
_AGENT_MEMORY = ("agent-memory", "agent-memory-local")
_MCP_PATH_SETTING = re.compile(r"""MEMORY_FILE_PATH["']?\s*[:=]\s*(?:("(?:[^"\\\n]|\\.)+")|'([^'\n]+)')""")
_MCP_PACKAGE = "node_modules/@modelcontextprotocol/server-memory/dist"
_ONE_LARGE_OBJECT = re.compile(r'\s*\{\s*"(?:exportedAt|observations|results|memories|entities)"\s*:')


def usual_places() -> list[tuple[str, Path]]:
    """Return the stores that exist where their products keep them, each after the product's name."""
    machine = Machine.this()
    claude_mem = machine.environ.get("CLAUDE_MEM_DATA_DIR") or text_in(
        _settings_in(machine.home / ".claude-mem/settings.json"), "CLAUDE_MEM_DATA_DIR"
    )
    places = [
        (CLAUDE_MEM, _expanded(claude_mem or "~/.claude-mem") / _CLAUDE_MEM_FILE),
        (MEM0, _mem0_history()),
        *((MCP_MEMORY, path) for path in _mcp_memory_files(machine)),
        *((BASIC_MEMORY, path) for path in _basic_memory_projects()),
        *(
            (CLAUDE_CODE, path)
            for path in (_claude_home(), _moved_claude_memory())
            if path and _claude_memory_folders(path)
        ),
    ]
    return list({path.resolve(): (product, path) for product, path in places if _exists(path)}.values())


def _exists(path: Path) -> bool:
    with suppress(OSError, ValueError):
        return path.exists()
    return False


def _expanded(path: str) -> Path:
    return Path.home() / path[2:] if path.startswith(("~/", "~\\")) else Path(path)


def _settings_in(path: Path) -> Object:
    """Return another program's settings, or none if they cannot be read."""
    return object_in(_text_of(path).lstrip())


def _text_of(path: Path) -> str:
    with suppress(MemexError):
        return decode(files.read_bytes(path, limits.DOCUMENT_BYTES), str(path))
    return ""


def _mem0_history() -> Path:
    return Machine.this().folder("MEM0_DIR", ".mem0") / _MEM0_FILE


def _mcp_memory_files(machine: Machine) -> Iterator[Path]:
    """Yield the files that editors' settings name, and those beside the server where npm installed it."""
    named = [machine.environ.get("MEMORY_FILE_PATH", "")]
    for setup in catalog.setups(machine, repository_root(Path.cwd()) or Path.cwd()).values():
        for listing in (file for file in (*setup.for_user, *setup.for_project) if isinstance(file, Servers)):
            for quoted, literal in _MCP_PATH_SETTING.findall(_text_of(listing.path)):
                named.append(literal or text_in(object_in(f'{{"path": {quoted}}}'), "path"))
    paths = [_expanded(name) for name in named if name]
    yield from (path for path in paths if path.is_absolute())
    caches = (
        machine.folder("npm_config_cache", ".npm"),
        machine.folder("LOCALAPPDATA", "AppData/Local") / "npm-cache",
    )
    prefixes = (".nvm/versions/node/*/lib", ".npm-global/lib", "AppData/Roaming/npm")
    for installed in chain(
        *(folder.glob(f"_npx/*/{_MCP_PACKAGE}") for folder in caches),
        *(machine.home.glob(f"{prefix}/{_MCP_PACKAGE}") for prefix in prefixes),
    ):
        yield from (installed / name for name in (*map(Path, _MCP_FILES), *paths))


def _basic_memory_projects(config: Path | None = None) -> dict[Path, str]:
    """Return the name of each of basic-memory's projects on this machine, by its folder."""
    machine = Machine.this()
    usual = (
        machine.folder("BASIC_MEMORY_CONFIG_DIR", ".basic-memory"),
        machine.folder("XDG_CONFIG_HOME", ".config") / "basic-memory",
    )
    found = {}
    for path in [config] if config else [folder / "config.json" for folder in usual]:
        for name, entry in object_in(_settings_in(path).get("projects")).items():
            folder = _expanded(text_in(object_in(entry) or {"path": entry}, "local_sync_path", "path"))
            if folder.is_absolute() and _exists(folder):
                found[folder.resolve()] = name
    return found


def _claude_home() -> Path:
    return Machine.this().folder("CLAUDE_CONFIG_DIR", ".claude")


def _moved_claude_memory() -> Path | None:
    moved = text_in(_settings_in(_claude_home() / "settings.json"), "autoMemoryDirectory")
    return _expanded(moved) if moved else None


def _claude_memory_folders(path: Path) -> list[Path]:
    """Return the memory folders of Claude Code that a folder is, or that its own folders hold."""
    real, moved = path.resolve(), _moved_claude_memory()
    is_named = real.name == "memory" and real.parent.parent.name == "projects"
    if is_named or real.parent.name in _AGENT_MEMORY or (moved and real == moved.resolve()):
        return [real]
    patterns = {"projects": ["*/memory"], **{name: ["*"] for name in _AGENT_MEMORY}}.get(real.name, [])
    if real.parent.name == "projects" and not _is_a_project(real):
        patterns = ["memory"]
    elif real.name == ".claude" or real == _claude_home().resolve():
        patterns = ["projects/*/memory", *(f"{name}/*" for name in _AGENT_MEMORY)]
    elif (real / INDEX).is_file() and not _is_a_project(real):
        return [real]
    return [
        folder for pattern in patterns for folder in sorted(real.glob(pattern)) if any(folder.glob("*.md"))
    ]


def _is_a_project(folder: Path) -> bool:
    """True for the top of a project, where a file that looks like a memory's is more likely a document."""
    return any(
        _exists(folder / name) for name in (".git", ".cursor", ".cursorrules", "CLAUDE.md", "AGENTS.md")
    )


def read_path(path: Path, encoding: str | None) -> Store | None:
    """Read the store that a file or folder is, or return None if it is none.

    Raises `InvalidInputError` for one that is damaged or too large.
    """
    try:
        return _read_folder(path, encoding) if path.is_dir() else _read_file(path, encoding)
    except OSError as error:
        raise InvalidInputError(f"cannot read {error.filename or path}: {error.strerror}") from None


def _read_file(path: Path, encoding: str | None) -> Store | None:
    if not path.is_file():  # Reading from a pipe would consume its data.
        return None
    with path.open("rb") as file:
        opening = file.read(files.OPENING_BYTES)
    if opening.startswith(foreign.HEADER):
        return _read_databases([path])
    if path.name in (_CLAUDE_MEM_FILE, _MEM0_FILE, "storage.sqlite"):
        raise InvalidInputError(f"{path} is damaged: it does not begin as a SQLite database does")
    if path.name == "config.json" and (configured := _basic_memory_projects(path)):
        return _joined(_read_basic_memory(folder, encoding, configured) for folder in configured)
    if path.suffix.lower() == ".md":
        if path.name == INDEX or _claude_memory_folders(path.parent) == [path.parent.resolve()]:
            return _read_claude_memory(
                path.parent.resolve(), encoding, None if path.name == INDEX else path.name
            )
        return _read_basic_memory(path, encoding, _basic_memory_projects())
    if not opens_like_a_store(opening):
        return None
    _check_size(path, MAX_JSON_BYTES)
    store, _ = read_records(
        record_files.parse(decode(files.read_bytes(path), str(path), encoding), str(path))
    )
    if not store:
        return None
    directory = _repository_around(path) if store.product == MCP_MEMORY else ""
    return _placed(store, directory, memory_notes.changed_at(path))


def opens_like_a_store(opening: bytes) -> bool:
    """True if a file's first bytes are those of another memory's JSON."""
    text = opening.decode(json.detect_encoding(opening), "replace").removeprefix("\ufeff")
    try:
        return any(memory_records.product_of(value) for _, value in islice(record_files.parse(text, ""), 1))
    except InvalidInputError:
        return bool(_ONE_LARGE_OBJECT.match(text))


def read_records(located: Iterable[Located]) -> tuple[Store | None, Iterator[Located]]:
    """Return the store that records come from or, if they are in Memex's own form, None and the records."""
    remaining = iter(located)
    first = list(islice(remaining, 1))
    product, records = memory_records.product_of(first[0][1]) if first else None, chain(first, remaining)
    return memory_records.read_json(product, records) if product else None, records


def _check_size(path: Path, limit: int) -> None:
    if path.stat().st_size > limit:
        raise InvalidInputError(
            f"{path} is over the limit of {limits.size_text(limit)} for another memory's store"
        )


def _read_database(path: Path) -> Store | None:
    _check_size(path, MAX_DATABASE_BYTES)
    try:
        return foreign.read(path, memory_records.read_database)
    except InvalidInputError as error:
        raise InvalidInputError(str(error) if str(path) in str(error) else f"{path}: {error}") from None


def _read_databases(paths: list[Path]) -> Store:
    """Read claude-mem's database, or mem0's history and vector stores."""
    stores = [store for store in map(_read_database, paths) if store]
    if not stores:
        raise InvalidInputError(
            f"{paths[0]} is a database, but neither claude-mem's nor mem0's; "
            "to restore a backup, copy it to kb/NAME.db in the data's folder"
        )
    store = memory_records.joined_mem0(stores) if stores[0].product == MEM0 else stores[0]
    if paths[0].resolve() == _mem0_history().resolve():
        # Anyone can write there, so it only says whose the memories are that the user's own history has.
        with suppress(MemexError, OSError):
            vectors = filter(
                None, map(_read_database, sorted(MEM0_VECTORS.glob("collection/*/storage.sqlite")))
            )
            store = memory_records.joined_mem0([store, *vectors], only_first=True)
    return _placed(store, "", memory_notes.changed_at(paths[0]))


def _read_folder(folder: Path, encoding: str | None) -> Store | None:
    if (folder / _CLAUDE_MEM_FILE).is_file():
        return _read_file(folder / _CLAUDE_MEM_FILE, encoding)
    if databases := [
        path for pattern in (_MEM0_FILE, *_COLLECTIONS) for path in sorted(folder.glob(pattern))
    ]:
        return _read_databases(databases)
    if memory_folders := _claude_memory_folders(folder):
        return _joined(_read_claude_memory(memory_folder, encoding) for memory_folder in memory_folders)
    for name in () if _is_a_project(folder) else (*_MCP_FILES, "config.json"):
        if store := _read_file(folder / name, encoding):
            return store
    return _read_basic_memory(folder, encoding, _basic_memory_projects())


def _read_basic_memory(path: Path, encoding: str | None, configured: dict[Path, str]) -> Store | None:
    """Read a note or a folder, if basic-memory's settings name its project or its notes look like one."""
    real = path.resolve()
    notes = [
        note
        for note in (memory_notes.notes_in(real) if real.is_dir() else [real])
        if note.name not in RULE_FILES
    ]
    root = next((folder for folder in (real, *real.parents) if folder in configured), None)
    if not (root or memory_notes.is_basic_memory(notes, encoding, by_properties=_is_a_project(real))):
        return None
    root = root or (real if real.is_dir() else real.parent)
    store = memory_notes.read_basic_memory(root, notes, configured.get(root, root.name), encoding)
    return _placed(store, _repository_around(root))


def _read_claude_memory(folder: Path, encoding: str | None, only: str | None = None) -> Store:
    """Read a memory folder, or `only` one file of it, with the project that it belongs to."""
    owner, directory, project = folder.parent, "", ""
    if owner.name in _AGENT_MEMORY:
        is_the_users = owner.parent in (_claude_home().resolve(), Path.home().resolve() / ".claude")
        directory = "" if is_the_users else str(owner.parent.parent)
        name = f"{_slug(directory)}/{owner.name}/{folder.name}".lstrip("/")
    elif folder.name == "memory" and owner.parent.name == "projects":
        name = project = owner.name
        directory = _directory_of_claude_project(owner)
    else:
        name, directory = _slug(str(folder)), _repository_around(folder)
    store = memory_notes.read_claude_code(folder, name, encoding)
    chosen = (memory for memory in store.memories if not only or memory.uri.endswith(f":{name}/{only}"))
    project = project.removeprefix(_slug(str(Path.home()))).strip("-") or project
    return replace(
        store, memories=[replace(memory, directory=directory, project=project) for memory in chosen]
    )


def _repository_around(path: Path) -> str:
    """Return the repository that a store lies inside, which is then its project, or an empty string."""
    root = repository_root(path.resolve().parent)
    is_inside = root and not Path.home().resolve().is_relative_to(root) and "node_modules" not in path.parts
    return str(root) if is_inside else ""


def _placed(store: Store, directory: str, at: int | None = None) -> Store:
    """Give a store's memories a directory, and a time to those that have none."""
    memories = [
        replace(memory, directory=directory, at=at if memory.at is None else memory.at)
        for memory in store.memories
    ]
    return replace(store, memories=memories)


def _joined(stores: Iterable[Store | None]) -> Store:
    """Join stores of one product. There must be one."""
    first, *others = filter(None, stores)
    for store in others:
        first.memories.extend(store.memories)
        first.skipped.extend(store.skipped)
    return first


MAX_TRANSCRIPTS_TRIED, MAX_LINES_TRIED = 5, 50


def _slug(path: str) -> str:
    """Return the name that Claude Code gives to the folder of the project at a path."""
    return re.sub(r"[^A-Za-z0-9]", "-", path)


def _directory_in(transcript: Path) -> str:
    """Return the directory in which a conversation of Claude Code's began, or an empty string."""
    with suppress(OSError), transcript.open("rb") as file:
        lines = (file.readline(limits.MIB).decode(errors="replace") for _ in range(MAX_LINES_TRIED))
        return next(filter(None, (text_in(object_in(line), "cwd") for line in lines)), "")
    return ""


def _directory_of_claude_project(folder: Path) -> str:
    """Return the directory that a folder of Claude Code's stands for, or an empty string.

    Its name cannot be turned back into a path. So a transcript is asked or, as Claude Code deletes those
    after a month, the directories on disk are compared with the name.
    """
    said = list(filter(None, map(_directory_in, sorted(folder.glob("*.jsonl"))[:MAX_TRANSCRIPTS_TRIED])))
    around = (str(path) for directory in said for path in (Path(directory), *Path(directory).parents))
    if named := next((directory for directory in around if _slug(directory) == folder.name), ""):
        return named
    drive = re.match(r"([A-Za-z])--", folder.name)
    on_disk = list(_directories_named(Path(f"{drive[1]}:/" if drive else "/"), folder.name))
    return str(on_disk[0]) if len(on_disk) == 1 else next(iter(said), "")


def _directories_named(directory: Path, slug: str) -> Iterator[Path]:
    """Yield the directories under this one whose path Claude Code would write as `slug`."""
    with suppress(OSError):
        for child in directory.iterdir():
            if f"{slug}-".startswith(f"{_slug(str(child))}-") and child.is_dir():
                yield from [child] if _slug(str(child)) == slug else _directories_named(child, slug)


class DirectoryFinder:
    """Finds the directory of a memory that names its project only as that directory is named."""

    def __init__(self) -> None:
        self._of_conversation = cache(self._find_by_conversation)
        self._of_name = cache(self._find_by_name)

    def directory_of(self, memory: Memory) -> str:
        """Return the memory's directory, or an empty string if it has none, or could have several."""
        if memory.directory or not memory.project:
            return memory.directory
        return self._of_conversation(memory.conversation) or self._of_name(memory.project)

    def _find_by_conversation(self, conversation: str) -> str:
        transcript = self._transcripts.get(conversation)
        return _directory_in(transcript) if transcript else ""

    def _find_by_name(self, name: str) -> str:
        named = [path for path in self._known_directories if path.name == name]
        return str(named[0]) if len({projects.project_folder(path) for path in named}) == 1 else ""

    @cached_property
    def _transcripts(self) -> dict[str, Path]:
        return {path.stem: path for path in _claude_home().glob("projects/*/*.jsonl")}

    @cached_property
    def _known_directories(self) -> list[Path]:
        """The projects that Memex or Claude Code has seen, and the one that the command runs in."""
        state = _settings_in(Machine.this().folder("CLAUDE_CONFIG_DIR", "") / ".claude.json")
        seen = [
            str(Path.cwd()),
            *(checkout.path for checkout in projects.latest_checkouts()),
            *object_in(state.get("projects")),
            *map(_directory_of_claude_project, _claude_home().glob("projects/*/")),
        ]
        directories = [Path(path) for path in seen if Path(path).is_absolute() and "\0" not in path]
        return sorted({*directories, *filter(None, map(repository_root, directories))})
