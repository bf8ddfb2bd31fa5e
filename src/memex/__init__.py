"""One private memory that all of your AI agents share.

    with memex.open() as mx:
        kb = mx.kb()
        kb.store("Dana moved to the search team")
        print(kb.search("Which team is Dana on?").results[0].content)

Only the names in `__all__` are public. They load on first use, so importing this package costs nothing.
"""

from importlib import import_module

from memex.domain.version import VERSION as __version__  # noqa: N811

TYPE_CHECKING = False  # Spares the import of `typing`.
if TYPE_CHECKING:
    from memex.api.knowledge_base import KnowledgeBase
    from memex.api.memex import Memex, open
    from memex.domain.errors import (
        InvalidInputError,
        MemexError,
        ModelUnavailableError,
        NotAllowedError,
        NotFoundError,
        ProviderError,
        StorageError,
    )
    from memex.domain.results import Hit, SearchResult
    from memex.models.custom import register_embedder

__all__ = [
    "Hit",
    "InvalidInputError",
    "KnowledgeBase",
    "Memex",
    "MemexError",
    "ModelUnavailableError",
    "NotAllowedError",
    "NotFoundError",
    "ProviderError",
    "SearchResult",
    "StorageError",
    "__version__",
    "open",
    "register_embedder",
]


def __getattr__(name: str) -> object:
    if name in __all__:
        for home in ("domain.errors", "domain.results", "models.custom", "api.memex", "api.knowledge_base"):
            if found := vars(import_module(f"memex.{home}")).get(name):
                return found
    raise AttributeError(f"module 'memex' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
