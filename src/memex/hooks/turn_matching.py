"""Joins a turn that a hook was told to the same turn in a transcript, and retires one that was taken back.

A hook knows a turn only by its words, and a transcript by its id. The first turn of a transcript that has
those words renames the record by its id; any later one is a turn of its own.
"""

from memex.domain.names import source_address
from memex.domain.vocabulary import Actor
from memex.ingest import retiring
from memex.ingest.drafts import Draft, identity_of
from memex.ingest.planning import known_source
from memex.storage import sources, takeaways
from memex.storage.database import Database, Transaction


class TurnMatcher:
    """Joins a turn that came from a hook to the same turn in a transcript.

    A hook knows a turn only by its words, and a transcript by its id. The first turn of a transcript that has
    those words renames the record to its id; any later one is a turn of its own.
    """

    def __init__(self) -> None:
        self._unsaved: dict[str, Draft] = {}  # By the id of the source that is to be renamed.

    def choose(self, tx: Transaction, by_words: Draft, by_id: Draft) -> Draft:
        """Return the draft under which a transcript's turn is stored, or is already known."""
        if known_source(tx, by_id) or not (from_hook := known_source(tx, by_words)):
            return by_id
        if from_hook.forgotten_at is not None:  # What a person forgot stays out, however often it is said.
            return by_id if from_hook.forget_reason == takeaways.TAKEN_BACK else by_words
        if from_hook.uri != by_words.uri:
            return by_id
        return by_words if self._unsaved.setdefault(from_hook.id, by_id).uri == by_id.uri else by_id

    def save(self, db: Database) -> None:
        """Rename the turns that `choose` has matched."""
        if self._unsaved:
            with db.write() as tx:
                for source_id, by_id in self._unsaved.items():
                    if (source := sources.get(tx, source_id)) and not source.redacted:
                        sources.claim_identity(tx, by_id.identity, source_id)
                        sources.change(tx, source_id, uri=by_id.uri)
            self._unsaved = {}


def take_back(db: Database, source_id: str, actor: Actor) -> None:
    """Forget a turn that the user rewound, with its facts. The same words may be stored again later."""
    with db.write() as tx:
        source = sources.get(tx, source_id)
        if source is None or source.forgotten_at is not None:
            return
        retiring.forget(db, source_address(source_id), takeaways.TAKEN_BACK, actor, erase=False)
        sources.keep_only_identity(tx, identity_of(source.folder, source.uri), source_id)
