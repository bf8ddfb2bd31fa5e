"""The names that Memex accepts: fixed words such as trust levels, ids, addresses, folders and agents."""

import _thread
import os
import re
import time
from collections.abc import Sequence
from hashlib import blake2b
from typing import Literal, NamedTuple, TypeVar

from memex.domain.errors import InvalidInputError
from memex.domain.limits import check_label

Trust = Literal["agent", "user", "curated"]
TRUSTS: tuple[Trust, ...] = ("agent", "user", "curated")
AGENT, USER = 0, 1

KINDS = ("episode", "message", "doc", "code", "note", "page", "diary", "feedback")
DOCUMENT_KINDS = ("doc", "code", "note", "page")
ENTITY_TYPES = ("concept", "person", "project", "organization", "tool", "event", "location")
SCORERS = ("bfs", "pagerank", "weighted", "spreading")
ORIGINS = ("web", "user-said", "agent-derived")
# The key of a source's metadata that holds the entities and relations which it had in another memory.
GIVEN_GRAPH, LINKS_TO = "imported_graph", "links_to"
# How the uri of an imported rule begins, and its tag for each editor that loads its file.
RULE_SCHEME, LOADED_BY = "rule:", "loaded-by/"
# The `vault_id` of a source that holds the text of a file which a team shares. No vault has this id.
SHARED = "shared"
# How widely an imported rule applies: always, to some files, or only when it is asked for.
ALWAYS, TO_FILES, ON_REQUEST = range(3)

_MAX_CHOICES_LISTED = 12

Word = TypeVar("Word", bound=str)


class Actor(NamedTuple):
    """Who is writing: the channel, the rank of its trust, and the editor or token behind it, if known.

    `first_tried_at` is set if the call repeats one that got no answer, and may have been carried out.
    """

    channel: str
    trust: int
    name: str = ""
    first_tried_at: int | None = None


def choose(what: str, word: object, allowed: tuple[Word, ...]) -> Word:
    """Return the allowed word that `word` spells, in any letter case, or raise an error that lists them."""
    folded = word.strip().lower() if isinstance(word, str) else word
    if folded not in allowed:
        from difflib import get_close_matches

        close = get_close_matches(str(folded)[:80], allowed, 1) if len(allowed) > _MAX_CHOICES_LISTED else []
        hint = f"did you mean {close[0]}?" if close else f"choose from {', '.join(allowed)}"
        raise InvalidInputError(f"unknown {what} {word!r}; {hint}")
    return allowed[allowed.index(folded)]


def trust_rank(trust: str) -> int:
    """Return a trust level as a number: 0 for agent, 1 for user and 2 for curated."""
    return TRUSTS.index(choose("trust", trust, TRUSTS))


def check_origin(origin: str | None) -> str | None:
    return choose("origin", origin, ORIGINS) if origin else None


DEFAULT_KB = "default"
PROJECTS = "projects"

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
ADDRESS = rf"memo://(?:(source|page|doc|fact|entity)/({_UUID})|(chunk)/({_UUID})\.(\d{{1,9}}))"
_KB_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")

_id_lock = _thread.allocate_lock()
_last_tick = 0


def new_id() -> str:
    """Return a new UUIDv7. Ids from one process always rise, so sorting by id gives the order of writing."""
    global _last_tick
    with _id_lock:
        tick = _last_tick = max(_last_tick + 1, (time.time_ns() << 12) // 1_000_000)
    random = int.from_bytes(os.urandom(8)) >> 2
    digits = f"{tick >> 12:012x}7{tick & 0xFFF:03x}{0b10 << 62 | random:016x}"
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def digest(text: str) -> str:
    """Return a 128-bit hash of the text, in hexadecimal."""
    return blake2b(text.encode(), digest_size=16).hexdigest()


class Address(NamedTuple):
    """`memo://KIND/ID` for a source, page, doc (a revision), fact or entity; or `memo://chunk/REVISION.N`."""

    kind: str
    id: str
    passage: int | None = None

    def __str__(self) -> str:
        return f"memo://{self.kind}/{self.id}" + ("" if self.passage is None else f".{self.passage}")

    @staticmethod
    def is_meant(text: str) -> bool:
        """True if the text is meant as an address, even a malformed one."""
        return text.strip().lower().startswith("memo://")

    @classmethod
    def parse(cls, text: str) -> "Address":
        match = re.fullmatch(ADDRESS, text.strip().lower())
        if not match:
            raise InvalidInputError(
                f"{text[:80]!r} is not an address; search and ls show them, as in memo://source/ID"
            )
        return cls(match[1], match[2]) if match[1] else cls(match[3], match[4], int(match[5]))


def source_address(source_id: str) -> str:
    return str(Address("source", source_id))


def page_address(source_id: str) -> str:
    return str(Address("page", source_id))


def fact_address(fact_id: str) -> str:
    return str(Address("fact", fact_id))


def entity_address(entity_id: str) -> str:
    return str(Address("entity", entity_id))


def id_in(address: str) -> str:
    """Return the id at the end of an address."""
    return address.rpartition("/")[2]


def check_folder(folder: object) -> str:
    """Return a folder as a slash path without empty segments. The root is the empty string."""
    segments = [segment.strip() for segment in (check_label("the folder", folder) or "").split("/")]
    if "." in segments or ".." in segments:
        raise InvalidInputError(f"the folder {folder!r} holds '.' or '..'; write it like work/api")
    return "/".join(filter(None, segments))


# A longer segment is cut and hashed, since databases limit what they index.
_MAX_SEGMENT_LENGTH, _MAX_SCOPE_LENGTH = 100, 1000


def make_scope_name(segments: Sequence[object], outer: str | None = None) -> str:
    """Return the scope that these ids name within `outer`, as a folder with a final slash."""
    if not segments:
        raise InvalidInputError("a scope needs a segment or more, as in scoped('users', user_id)")
    scope = (outer or "") + "".join(f"{_escape_segment(segment)}/" for segment in segments)
    if len(scope) > _MAX_SCOPE_LENGTH:
        raise InvalidInputError(f"the scope is longer than the limit of {_MAX_SCOPE_LENGTH:,} characters")
    return scope


def _escape_segment(segment: object) -> str:
    """Spell an id so that no other has that spelling. Stored records depend on it: never change it."""
    from hashlib import sha256
    from urllib.parse import quote
    from uuid import UUID

    if isinstance(segment, bool) or not isinstance(segment, str | int | UUID) or segment == "":
        raise InvalidInputError(
            f"a scope's segment must be a non-empty text, a whole number or a UUID, not {segment!r:.80}"
        )
    given = (segment if isinstance(segment, str) else str(segment)).encode(errors="surrogatepass")
    escaped = re.sub(r"^\.", "%2E", quote(given, safe="@+")).replace("~", "%7E")
    return escaped if len(escaped) <= _MAX_SEGMENT_LENGTH else f"{escaped[:32]}~{sha256(given).hexdigest()}"


def scopes_around(folder: str) -> list[str]:
    """Return the scopes that could hold a folder, the innermost first."""
    path = f"{folder}/"[:_MAX_SCOPE_LENGTH] if folder else ""
    return [path[: slash + 1] for slash in reversed(range(len(path))) if path[slash] == "/"]


def folder_in(scope: str | None, folder: str) -> str:
    """Return where a checked folder lies in a scope. One that begins with the scope is there already."""
    return folder if not scope or f"{folder}/".startswith(scope) else (scope + folder).rstrip("/")


def is_in_a_project(folder: str) -> bool:
    """False for a global folder, whose records every project recalls."""
    return folder.startswith(f"{PROJECTS}/")


def is_within(folder: str, folders: Sequence[str]) -> bool:
    """True if a folder is one of these or beneath one, or if none is given. The root has none beneath it."""
    return not folders or any(folder == top or (top and folder.startswith(f"{top}/")) for top in folders)


def are_nested(folder: str, other: str) -> bool:
    """True if they are the same folder, or one lies beneath the other."""
    here, there = f"{folder}/".lstrip("/"), f"{other}/".lstrip("/")
    return here.startswith(there) or there.startswith(here)


def share_a_project(folder: str, other: str) -> bool:
    """True if both are global, or both are one project's. Only then may their records be merged."""
    if is_in_a_project(folder) != is_in_a_project(other):
        return False
    return not is_in_a_project(folder) or are_nested(folder, other)


def may_end(later_folder: str, earlier_folder: str, about_person: bool = False) -> bool:
    """True if a later statement in one folder may end an earlier one in the other.

    Two folders may each have an "API", so a statement reaches only the folders above and beneath its own. It
    ends nothing outside its project, because other projects would not see the replacement. A named person is
    the same everywhere, so a global statement about one reaches every folder.
    """
    if about_person and not is_in_a_project(later_folder):
        return True
    return share_a_project(later_folder, earlier_folder) and are_nested(later_folder, earlier_folder)


def is_kb_id(kb_id: str) -> bool:
    return bool(_KB_ID.fullmatch(kb_id))


def check_kb_id(kb_id: str) -> str:
    if not is_kb_id(kb_id):
        raise InvalidInputError(
            f"{kb_id[:80]!r} is not a knowledge base id: use up to 64 letters, digits, '.', '_' or '-', "
            "starting with a letter or digit"
        )
    return kb_id


AGENT_PROGRAMS = {"claude-code": "claude", "codex": "codex", "gemini-cli": "gemini"}
# Stored apart from the `llm` property, so that jobs which call an LLM per text cannot spend a subscription.
AGENT_LLM_PROPERTY = "agent_llm"
DISTIL_JOB_KIND = "distil"
MINE_JOB_KIND, RULES_JOB_KIND, LLM_JOB_KIND = "mine-llm", "extract", "extract-llm"
# The agent's working folder under MEMEX_HOME. Conversations held there are not the user's.
AGENT_LLM_FOLDER = "memex-agent-llm"


class AgentName(NamedTuple):
    agent: str
    model: str = ""

    @property
    def program(self) -> str:
        return AGENT_PROGRAMS[self.agent]

    def __str__(self) -> str:
        return f"{self.agent}/{self.model}" if self.model else self.agent


def parse_agent_name(name: str) -> AgentName | None:
    """Split `AGENT` or `AGENT/MODEL` into its parts. Return None if it does not name a coding agent."""
    agent, slash, model = name.strip().partition("/")
    if agent.lower() not in AGENT_PROGRAMS:
        return None
    if slash and not re.fullmatch(r"\w[\w.:/@\[\]-]{0,199}", model, re.ASCII):
        raise InvalidInputError(f"the model's name is missing or malformed; write {agent}, or {agent}/MODEL")
    return AgentName(agent.lower(), "" if model == "default" else model)
