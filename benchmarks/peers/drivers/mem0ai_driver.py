"""mem0's `Memory` without an LLM, on its default store, an embedded Qdrant."""

from functools import partialmethod
from pathlib import Path

from protocol import Job, Turn, serve

_USER = "benchmark"


class Mem0:
    def __init__(self, job: Job) -> None:
        _use_local_models(job)
        from mem0 import Memory

        data = Path(job["data"])
        data.mkdir(exist_ok=True)
        self._memory = Memory.from_config(
            {
                "embedder": {
                    "provider": "fastembed",
                    "config": {"model": "sentence-transformers/all-MiniLM-L6-v2"},
                },
                "vector_store": {
                    "provider": "qdrant",
                    "config": {"path": str(data / "qdrant"), "embedding_model_dims": 384},
                },
                # Never called, but its client is not made without a key.
                "llm": {"provider": "openai", "config": {"api_key": "unused"}},
                "history_db_path": str(data / "history.db"),
            }
        )

    def add(self, turn: Turn) -> str:
        added = self._memory.add(
            turn["text"], user_id=_USER, metadata={"created_at": turn["at"]}, infer=False
        )
        return added["results"][0]["id"]

    def search(self, query: str, limit: int) -> list[str]:
        found = self._memory.search(query, top_k=limit, filters={"user_id": _USER})
        return [hit["id"] for hit in found["results"]]


def _use_local_models(job: Job) -> None:
    """mem0 gives FastEmbed only a model's name, and drops keyword search if that cannot be downloaded.

    The keyword model has no weights, only lists of stop words, so the job's list can stand in for it.
    """
    from fastembed import SparseTextEmbedding, TextEmbedding

    TextEmbedding.__init__ = partialmethod(TextEmbedding.__init__, specific_model_path=job["minilm"])
    SparseTextEmbedding.__init__ = partialmethod(
        SparseTextEmbedding.__init__, specific_model_path=job["data"], stopwords=set(job["stop_words"])
    )


if __name__ == "__main__":
    serve(Mem0)
