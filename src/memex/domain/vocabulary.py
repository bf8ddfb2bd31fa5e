"""The closed sets of words that the interfaces accept."""

from typing import Literal, NamedTuple, TypeVar

from memex.domain.errors import InvalidInputError

Trust = Literal["agent", "user", "curated"]
TRUSTS: tuple[Trust, ...] = ("agent", "user", "curated")
AGENT, USER = 0, 1

KINDS = ("episode", "message", "doc", "code", "note", "page", "diary", "feedback")
DOCUMENT_KINDS = ("doc", "code", "note", "page")
ENTITY_TYPES = ("concept", "person", "project", "organization", "tool", "event", "location")
SCORERS = ("bfs", "pagerank", "weighted", "spreading")
ORIGINS = ("web", "user-said", "agent-derived")

_MAX_CHOICES_LISTED = 12

Word = TypeVar("Word", bound=str)


class Actor(NamedTuple):
    """Who is writing: the channel that the audit records, and the rank of its trust."""

    channel: str
    trust: int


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
