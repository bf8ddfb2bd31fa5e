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
    from memex.ingest.readers.registry import register_reader
    from memex.models.embedder import register_embedder
    from memex.storage.indexes.similarity import register_vector_index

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
    "register_reader",
    "register_vector_index",
]

_HOMES = {
    "Hit": "domain.results",
    "SearchResult": "domain.results",
    "KnowledgeBase": "api.knowledge_base",
    "Memex": "api.memex",
    "open": "api.memex",
    "register_embedder": "models.embedder",
    "register_reader": "ingest.readers.registry",
    "register_vector_index": "storage.indexes.similarity",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'memex' has no attribute {name!r}")
    return getattr(import_module(f"memex.{_HOMES.get(name, 'domain.errors')}"), name)


def __dir__() -> list[str]:
    return __all__
