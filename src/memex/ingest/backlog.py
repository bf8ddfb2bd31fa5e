"""The one path by which sources, facts and notes store their passages and queue the jobs for them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from memex.graph import editing, extracting
from memex.graph.extracting import Occasion
from memex.jobs import embedding
from memex.storage import passages, sources, vectors, verdicts
from memex.storage.database import Transaction
from memex.storage.passages import PassageRow
from memex.storage.sources import RevisionRow


class Backlog:
    """Collects the passages of one transaction, since one insert and a few jobs cost less than many.

    Add revisions, facts and repeats, then call `store_passages`, and last `enqueue`.
    """

    def __init__(self) -> None:
        self._unstored: list[PassageRow] = []
        # The vectors that some unstored passages have already, by their position in that list.
        self._known_vectors: dict[int, bytes] = {}
        self._observed: list[tuple[int, Occasion]] = []

    def add_revision(
        self,
        tx: Transaction,
        revision: RevisionRow,
        text: str,
        tags: Sequence[str],
        rows: Iterable[PassageRow],
        *,
        overwrite: bool = False,
        known_vectors: Mapping[tuple[str, str], bytes | None] = {},
    ) -> None:
        """Store a revision and its source's tags, and keep its passages for `store_passages`.

        With `overwrite` it takes the place of the revision with the same id. `known_vectors` has the vectors
        of passages that need no new one, by section and text.
        """
        if overwrite:
            sources.overwrite_revision(tx, revision, text)
        else:
            sources.add_revision(tx, revision, text)
        sources.add_tags(tx, revision.source_id, tags)
        for row in rows:
            if vector := known_vectors.get((row.section, row.text)):
                self._known_vectors[len(self._unstored)] = vector
            self._unstored.append(replace(row, revision_id=revision.id))

    def add_fact(self, fact_id: str, rows: Iterable[PassageRow]) -> None:
        """Keep a new fact's passages for `store_passages`."""
        self._unstored += [replace(row, fact_id=fact_id) for row in rows]

    def add_repeat(self, keys: Iterable[int], observation: Occasion) -> None:
        """Note that stored passages were stated again, which strengthens or revives their relations."""
        self._observed += [(key, observation) for key in keys]

    def store_passages(self, tx: Transaction) -> list[int]:
        """Store and index the passages that were added since the last call, and return their keys."""
        keys = list(passages.add(tx, self._unstored))
        if self._known_vectors:
            by_key = {keys[position]: vector for position, vector in self._known_vectors.items()}
            vectors.add(tx, vectors.models(tx).current, by_key)
        # A passage without this hash, such as an agent's narration, gets no vector, relation or verdict.
        self._observed += [
            (key, Occasion()) for key, row in zip(keys, self._unstored, strict=True) if row.embedded_hash
        ]
        self._unstored, self._known_vectors = [], {}
        return keys

    def enqueue(self, tx: Transaction, channel: str, with_llm: bool, with_graph: bool = True) -> list[str]:
        """Queue the jobs for relations, vectors and verdicts, and return their ids in that order."""
        keys = [key for key, _ in self._observed]
        new = [key for key, observation in self._observed if observation.number == 1]
        again = {key: observation.at for key, observation in self._observed if observation.at is not None}
        job_ids = []
        if with_graph:
            observations = [] if new == keys else [observation for _, observation in self._observed]
            job_ids += extracting.enqueue(tx, keys, channel, with_llm, observations)
        job_ids += embedding.enqueue(tx, new, channel)
        for key, moment in again.items():
            verdicts.said_again(tx, [key], moment)
        return job_ids + verdicts.enqueue(tx, [*new, *again], channel, job_ids, again)


def remove_passages(tx: Transaction, owner_id: str) -> None:
    """Take a source's or fact's passages out of search, with all that the graph derived from them."""
    editing.drop_owner(tx, owner_id)
    passages.remove_of(tx, owner_id)
