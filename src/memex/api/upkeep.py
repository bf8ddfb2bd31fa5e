"""`kb.upkeep`: keeping a knowledge base small. Each operation changes nothing on a second run."""

from dataclasses import replace

from memex.api import erasing
from memex.api.context import Context
from memex.domain import limits, times
from memex.domain.errors import InvalidInputError, NotAllowedError
from memex.domain.names import id_in
from memex.domain.records import Progress, no_progress
from memex.domain.strength import Strength
from memex.domain.upkeep import Change, Consolidated, Decayed, Link, Pruned, Restored, Round
from memex.domain.vocabulary import AGENT
from memex.ingest import retiring
from memex.review import contradicting
from memex.search import associations
from memex.storage import lookup, memories, properties
from memex.storage.database import Transaction
from memex.upkeep import decaying, duplicates, measuring, namesakes, pruning, restoring

_HOUR = 3600 * times.SECOND


class Upkeep:
    """The upkeep of a knowledge base.

    A `threshold` is from 0 to 1, and None is the one in the settings. At agent `trust`, only agents' records
    are changed. `dry_run` returns the same report and changes nothing. Any method may raise
    `InvalidInputError` for a bad argument, `NotFoundError` for an unknown `uri`, and `StorageError` if the
    database fails.
    """

    def __init__(self, context: Context) -> None:
        self._context = context

    def decay(
        self, *, dry_run: bool = False, trust: str = "user", progress: Progress = no_progress
    ) -> Decayed:
        """Recompute each memory's interference, gating and schema, and store the links of new memories.

        Returns counts. Takes `dry_run`, `trust` and `progress`.
        """
        context = self._context
        return decaying.decay(
            context.db,
            context.kb_id,
            context.actor(trust),
            context.engine.nearest(),
            half_life_days=context.settings.half_life_days,
            threshold=context.settings.prune_threshold,
            dry_run=dry_run,
            progress=progress,
        )

    def prune(
        self,
        threshold: float | None = None,
        *,
        dry_run: bool = False,
        delete: bool = False,
        trust: str = "user",
    ) -> Pruned:
        """Archive what has expired or is weaker than `threshold`, and return a report.

        `delete` then erases for good all that prune has archived; at agent `trust` it raises
        `NotAllowedError`. Also takes `dry_run`.
        """
        context, actor = self._context, self._context.actor(trust)
        if delete and actor.trust == AGENT:
            raise NotAllowedError("only the user can erase the archive, with: memex prune --delete")
        report = pruning.prune(
            context.db,
            context.kb_id,
            actor,
            threshold=_check_threshold(threshold, context.settings.prune_threshold),
            half_life_days=context.settings.half_life_days,
            dry_run=dry_run,
        )
        if not delete:
            return report
        planned = [id_in(change.uri) for change in report.archived] if dry_run else None
        deleted = retiring.delete_archived(context.db, actor, planned)
        if not dry_run:
            erasing.finish(context)
        return replace(report, deleted=deleted)

    def consolidate(
        self, threshold: float | None = None, *, dry_run: bool = False, trust: str = "user"
    ) -> Consolidated:
        """Merge duplicate entities, and memories that say the same, and return the pairs.

        `threshold` is how similar they must be. Also takes `dry_run` and `trust`.
        """
        context, actor = self._context, self._context.actor(trust)
        threshold = _check_threshold(threshold, context.settings.consolidate_threshold)
        named = namesakes.merge_namesakes(context.db, actor, threshold, dry_run)
        by_meaning = not context.models.disabled
        scored, pairs = duplicates.merge_duplicates(context.db, actor, threshold, by_meaning, dry_run)
        checks = context.settings.consolidate_contradictions
        merged = [pair.merged for pair in pairs]
        contradictions = contradicting.link_all(context.db, actor, dry_run, merged) if checks else 0
        return Consolidated(
            kb_id=context.kb_id,
            dry_run=dry_run,
            threshold=threshold,
            candidates=named.candidates + scored,
            merged=len(named.pairs) + len(pairs),
            pairs=[*named.pairs, *pairs],
            relations_fixed=named.relations_fixed,
            relations_deduped=named.relations_deduped,
            contradictions=contradictions,
        )

    def run(self, *, dry_run: bool = False) -> Round:
        """Consolidate, decay and prune, and return the three reports. Takes `dry_run`.

        It changes only what agents wrote, since nobody may be watching.
        """
        return Round(
            consolidated=self.consolidate(dry_run=dry_run, trust="agent"),
            decayed=self.decay(dry_run=dry_run, trust="agent"),
            pruned=self.prune(dry_run=dry_run, trust="agent"),
        )

    def restore(self, uri: str | None = None, *, dry_run: bool = False) -> Restored:
        """Undo the archiving or the merge of the record or entity at `uri`, and return what came back.

        Without `uri`, undo every prune. Also takes `dry_run`.
        """
        db, actor = self._context.db, self._context.actor("user")
        with db.read() if dry_run else db.write() as tx:
            if uri is None:
                return Restored(dry_run=dry_run, restored=restoring.everything(tx, actor, dry_run))
            return Restored(dry_run=dry_run, restored=restoring.one(tx, uri, actor, dry_run))

    def archived(self, *, limit: int = 50, offset: int = 0) -> list[Change]:
        """Return the sources, then the facts, that prune has archived, paged by `limit` and `offset`.

        The latest come first.
        """
        with self._context.db.read() as tx:
            return restoring.listed(tx, *limits.check_page(limit, offset))

    def strength(self, uri: str) -> Strength | None:
        """Return the strength of the record, relation or entity at `uri`, or None once it is forgotten.

        Unlike a read, this does not count as a use.
        """
        with self._context.db.read() as tx:
            return measuring.strength_at(tx, uri, self._context.settings.half_life_days)

    def links(self, uri: str) -> list[Link]:
        """Return the typed links of the source or fact at `uri`, in both directions, strongest first."""
        nearest = self._context.engine.nearest()
        with self._context.db.read() as tx:
            for record in memories.by_id(tx, [lookup.owner_at(tx, uri).id]).values():
                return associations.shown(
                    tx, associations.Associations(tx, nearest).at(record), record.address
                )
        return []


def run_if_due(context: Context) -> Round | None:
    """Run a round of upkeep once every `upkeep_hours`, however many servers call this, and how often."""
    if not (interval := context.settings.upkeep_hours * _HOUR):
        return None

    def is_due(tx: Transaction) -> bool:
        return abs(times.now() - int(properties.get_all(tx).get("last_upkeep_run", 0))) >= interval

    with context.db.read() as tx:  # An idle call takes no lock.
        if not is_due(tx):
            return None
    with context.db.write() as tx:
        if not is_due(tx):
            return None
        properties.put(tx, last_upkeep_run=str(times.now()))
    return Upkeep(context).run()


def _check_threshold(given: float | None, default: float) -> float:
    if given is None:
        return default
    if isinstance(given, bool) or not isinstance(given, int | float) or not 0 <= given <= 1:
        raise InvalidInputError(f"the threshold must be a number from 0 to 1, not {given!r}")
    return float(given)
