"""`kb.graph`: entities, the relations between them, and the communities that they form."""

from collections.abc import Sequence

from memex.domain import limits, times
from memex.domain.errors import InvalidInputError, NotFoundError
from memex.domain.names import ENTITY_TYPES, choose, entity_address, id_in
from memex.domain.records import Entity
from memex.domain.results import Community, Exploration, Relation, Subgraph, Undecided
from memex.domain.times import When
from memex.graph import clustering, edits, resolution, traversal
from memex.graph.descriptions import Describer
from memex.language import entity_names
from memex.runtime import freshness, reads
from memex.runtime.context import Context
from memex.search.request import check_graph_options, make_scope
from memex.storage import filters
from memex.storage.curation import reviews
from memex.storage.database import Transaction
from memex.storage.graph import entities, relations
from memex.storage.graph.entities import EntityRow
from memex.vault.queries import matching_notes


class Graph:
    """The graph of a knowledge base. An entity is given by its name, an alias, its id or its address.

    Lists are newest first. Any method may raise `NotFoundError` for an unknown entity, `InvalidInputError`
    for a name that several have or another bad argument, and `StorageError` if the database fails.
    """

    def __init__(self, context: Context) -> None:
        self._context = context

    def entities(
        self,
        name: str | None = None,
        *,
        type: str | None = None,
        by_mentions: bool = False,
        limit: int = 50,
        offset: int = 0,
    ) -> list[Entity]:
        """Return entities, paged by `limit` and `offset`.

        `name` keeps those with a name or alias that contains it, and `type` those of one type, such as
        person. `by_mentions` puts the most mentioned first.
        """
        part = entity_names.key_of(label) if (label := limits.check_label("the name", name)) else ""
        with self._context.db.read() as tx:
            rows = entities.newest(
                tx,
                part,
                type and choose("entity type", type, ENTITY_TYPES),
                *limits.check_page(limit, offset),
                by_mentions,
            )
            return self._describer(tx).entities(rows)

    def entity(self, entity: str) -> Entity:
        """Return the description of one `entity`."""
        with self._context.db.read() as tx:
            return self._describe_entity(tx, resolution.find_entity(tx, entity))

    def relations(
        self,
        entity: str | None = None,
        *,
        as_of: When | None = None,
        history: bool = False,
        limit: int = 50,
        offset: int = 0,
    ) -> list[Relation]:
        """Return the relations of `entity`, or of all entities, paged by `limit` and `offset`.

        They are those that hold now, or `as_of` a time. `history` adds those that do not.
        """
        where = filters.EVERYTHING if history else relations.holding_at(make_scope({"as_of": as_of}).moment)
        with self._context.db.read() as tx:
            if entity is not None:
                where &= relations.touching(resolution.find_entity(tx, entity).id)
            return self._describer(tx).relations(
                relations.newest(tx, where, *limits.check_page(limit, offset))
            )

    def relation(self, relation: str) -> Relation:
        """Return the `relation` with this id or address, or raise `NotFoundError`."""
        with self._context.db.read() as tx:
            rows = relations.by_id(tx, [id_in(limits.check_text("the id", relation, limits.LABEL_BYTES))])
            if not rows:
                raise NotFoundError(f"there is no relation {relation[:80]!r}")
            return self._describer(tx).relations(list(rows.values()))[0]

    def traverse(
        self,
        entity: str | None = None,
        *,
        hops: int = 2,
        edge_types: str | Sequence[str] | None = None,
        min_weight: float = 0.0,
        as_of: When | None = None,
        graph_scorer: str = "bfs",
        expand_communities: bool = False,
        history: bool = False,
    ) -> Subgraph:
        """Return the subgraph within `hops` of `entity`, either way; without one, the newest relations.

        The walk follows relations that hold now, or `as_of` a time; `history` also follows those that have
        ended or not yet begun. It keeps to `edge_types`, and to edges of at least `min_weight`, from 0 to 1.
        `expand_communities` also starts from the entity's community. `graph_scorer` ranks the nodes: bfs,
        pagerank, weighted or spreading.
        """
        options = check_graph_options(hops, graph_scorer, edge_types, min_weight, expand_communities)
        moment = make_scope({"as_of": as_of}).moment
        where = filters.EVERYTHING if history else relations.holding_at(moment)
        where &= relations.of_types(options.edge_types, options.min_weight)
        freshness.sync_vaults(self._context)
        if expand_communities:
            clustering.update_communities(self._context.db)
        with self._context.db.read() as tx:
            if entity is None:
                found = traversal.overview(tx, where)
            else:
                seeds = {resolution.find_entity(tx, entity).id: 1.0}
                found = traversal.walk(
                    tx,
                    traversal.with_communities(tx, seeds) if expand_communities else seeds,
                    options.hops,
                    where,
                )
            return self._describer(tx, moment).subgraph(found, options.scorer)

    def explore(
        self, entity: str, *, folder: str | None = None, hops: int = 1, as_of: When | None = None
    ) -> Exploration:
        """Return `entity` with its latest passages, and its neighbours within `hops`.

        `folder` and `as_of` limit what is shown. A source's address explores the entity of its title. The
        path, title or address of a vault's note also gives the note's links.
        """
        scope, synced = freshness.fresh_scope(self._context, {"folder": folder, "as_of": as_of})
        limits.check_count("hops", hops, 0, limits.MAX_HOPS)
        with self._context.db.read() as tx:
            describer = self._describer(tx, scope.moment)
            notes = [
                (vault, row)
                for vault in synced.vaults
                for row in matching_notes(tx, vault, entity, not self._context.permissions.local_paths)
            ]
            if len(notes) != 1 or not notes[0][1].source_id:
                return reads.explore(tx, describer, entity, scope, hops)
            note = self._context.explorer.explore(tx, *notes[0], not self._context.models.disabled)
            return reads.explore_note(tx, describer, note, scope, hops)

    def communities(self, *, limit: int = 50, offset: int = 0) -> list[Community]:
        """Return the groups of closely related entities, paged by `limit` and `offset`."""
        clustering.update_communities(self._context.db)
        with self._context.db.read() as tx:
            return list(
                map(
                    self._describer(tx).community,
                    relations.newest_communities(tx, *limits.check_page(limit, offset)),
                )
            )

    def merge(self, entity: str, into: str) -> Entity:
        """Merge `entity` with the entity `into`, which stays and is returned. `unmerge` undoes this."""
        with self._context.db.write() as tx:
            survivor = resolution.find_entity(tx, into)
            edits.merge(tx, resolution.find_entity(tx, entity), survivor, self._context.actor("user"))
            return self._describe_entity(tx, resolution.find_entity(tx, survivor.id))

    def unmerge(self, entity: str) -> Entity:
        """Separate an `entity` that was merged into another, by you or for its close spelling, and return it.

        Raises `InvalidInputError` if it was not merged.
        """
        with self._context.db.write() as tx:
            member = resolution.find_merged_entity(tx, entity)
            edits.unmerge(tx, member, self._context.actor("user"))
            return self._describe_entity(tx, resolution.find_entity(tx, member.id))

    def alias(self, entity: str, alias: str) -> Entity:
        """Give `entity` the further name `alias`, and return the entity."""
        alias = " ".join(limits.check_text("the alias", alias, entity_names.MAX_NAME_LENGTH).split())
        with self._context.db.write() as tx:
            row = resolution.find_entity(tx, entity)
            edits.add_alias(tx, row, alias, self._context.actor("user"))
            return self._describe_entity(tx, resolution.find_entity(tx, row.id))

    def reviews(self, *, limit: int = 50, offset: int = 0) -> list[Undecided]:
        """Return the names that may be one entity, and facts in conflict, paged by `limit` and `offset`."""
        with self._context.db.read() as tx:
            return [
                Undecided(
                    kind="merge" if row["kind"] == reviews.MERGE else "conflict",
                    uris=[row["subject"], row["other"]],
                    texts=[reads.label(tx, self._describer(tx), row[side]) for side in ("subject", "other")],
                    created_at=times.to_datetime(int(row["created_at"])),
                )
                for row in reviews.waiting(tx, *limits.check_page(limit, offset))
            ]

    def keep_apart(self, entity: str, other: str) -> None:
        """Take the similar names `entity` and `other` off the review list, as two different entities.

        Raises `InvalidInputError` if the pair is not on the list.
        """
        with self._context.db.write() as tx:
            first, second = (entity_address(resolution.find_entity(tx, name).id) for name in (entity, other))
            if not reviews.decline(tx, reviews.MERGE, first, second):
                raise InvalidInputError("those two are not waiting for review; see: memex entities review")

    def _describer(self, tx: Transaction, moment: int | None = None) -> Describer:
        return Describer(tx, self._context.kb_id, moment)

    def _describe_entity(self, tx: Transaction, row: EntityRow) -> Entity:
        return self._describer(tx).entities([row])[0]
