"""The jobs that new and repeated passages need: relations, vectors, and then verdicts."""

from collections.abc import Sequence

from memex.graph import extracting
from memex.graph.extracting import Occasion
from memex.jobs import embedding
from memex.storage import verdicts
from memex.storage.database import Transaction


class Backlog:
    """Collects the passages of a transaction, since few jobs cost less than one for each."""

    def __init__(self) -> None:
        self._stated: list[tuple[int, Occasion]] = []

    def add(self, keys: Sequence[int], occasion: Occasion) -> None:
        self._stated += [(key, occasion) for key in keys]

    def enqueue(self, tx: Transaction, channel: str, with_llm: bool) -> list[str]:
        """Queue the jobs, and return their ids. The first is that of an extraction."""
        keys, occasions = [key for key, _ in self._stated], [occasion for _, occasion in self._stated]
        new = [key for key, occasion in self._stated if occasion.observation == 1]
        again = {key: occasion.at for key, occasion in self._stated if occasion.at is not None}
        job_ids = extracting.enqueue(tx, keys, channel, with_llm, () if new == keys else occasions)
        job_ids += embedding.enqueue(tx, new, channel)
        for key, moment in again.items():
            verdicts.said_again(tx, [key], moment)
        return job_ids + verdicts.enqueue(tx, [*new, *again], channel, job_ids, again)
