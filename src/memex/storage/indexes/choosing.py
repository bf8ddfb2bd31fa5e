"""Opening the index that the settings ask for."""

import logging
from importlib.util import find_spec
from pathlib import Path

from memex.domain import plugins
from memex.domain.errors import InvalidInputError
from memex.domain.settings import Settings
from memex.storage.indexes.built_in import BuiltInIndex
from memex.storage.indexes.custom import CustomIndex
from memex.storage.vector_index import VectorIndex

_MODULES = {"sqlite-vec": "sqlite_vec", "chroma": "chromadb"}

log = logging.getLogger(__name__)


def open_index(settings: Settings, folder: Path | None, model: str, width: int) -> VectorIndex:
    """Open the index for one model. Pass no `folder` if nothing may be written to disk."""
    if settings.uses_pgvector:
        from memex.storage.indexes.pgvector import PgvectorIndex

        return PgvectorIndex(model, width, settings.hnsw_ef_search)
    name = settings.vector_index
    if name.startswith(plugins.PREFIX):
        return CustomIndex(model, width, name.removeprefix(plugins.PREFIX))
    if name not in _MODULES or folder is None:
        return BuiltInIndex(model, width)
    if not find_spec(_MODULES[name]):
        raise InvalidInputError(
            f"the vector_index setting needs the {name} extra; run: pip install 'memex-memory[{name}]'"
        )
    if name == "sqlite-vec":
        from memex.storage.indexes.sqlite_vec import SqliteVecIndex

        return SqliteVecIndex(model, width, folder / name, {})
    from memex.storage.indexes.chroma import ChromaIndex

    hnsw = {
        "max_neighbors": settings.hnsw_m,
        "ef_construction": settings.hnsw_ef_construction,
        "ef_search": settings.hnsw_ef_search,
    }
    try:
        return ChromaIndex(model, width, folder / name, hnsw)
    except TimeoutError:
        log.info("another process has the Chroma index open, so this one uses the built-in index")
        return BuiltInIndex(model, width)
