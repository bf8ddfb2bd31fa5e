"""Builds what a search returns: its hits and explanations, cut to fit a token budget."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from memex.domain import times
from memex.domain.names import TRUSTS, Address
from memex.domain.results import Hit, SearchResult, Signal, Why
from memex.domain.scope import Scope
from memex.graph.descriptions import Describer, marks
from memex.search.channels.graph_walk import Reach
from memex.search.ranking import Candidate, Channel, Selection, evidence_level
from memex.storage import filters
from memex.storage.conversations import history, recall
from memex.storage.curation import reviews
from memex.storage.database import Transaction
from memex.storage.files import removed_code
from memex.storage.graph import entities, relations
from memex.storage.records import lookup, passages, sources
from memex.text.tokens import count_tokens, fitting_length

_DIGITS = 5


def make_hits(tx: Transaction, kb_id: str, candidates: Sequence[Candidate], explain: bool) -> list[Hit]:
    """Turn the chosen candidates into the hits that callers see."""
    memories = [candidate.repeats or candidate.entry for candidate in candidates]
    metadata = sources.metadata_of(tx, [memory.owner_id for memory in memories])
    addresses = [[candidate.entry.address, *candidate.relations] for candidate in candidates]
    conflicts = reviews.conflicts_of(
        tx, [address for hit_addresses in addresses for address in hit_addresses]
    )
    messages = [memory for memory in memories if memory.place]
    settings = history.context_of(tx, [memory.owner_id for memory in messages]) if messages else {}
    files = recall.changed_files(tx, [memory.exchange_id or "" for memory in messages]) if messages else {}
    entries = [candidate.entry for candidate in candidates]
    names = removed_code.named_in(tx, [(entry.kind, entry.folder, entry.text) for entry in entries])
    return [
        Hit(
            id=entry.owner_id,
            kb_id=kb_id,
            type=entry.kind,
            content=entry.text,
            score=round(candidate.score, _DIGITS),
            uri=entry.address,
            source_uri=memory.uri,
            title=memory.title,
            at=times.to_datetime(entry.at),
            trust=TRUSTS[entry.trust],
            metadata=metadata.get(memory.owner_id, {}),
            folder=entry.folder,
            passage_uri=memory.revision_id and str(Address("chunk", memory.revision_id, memory.ordinal)),
            section=entry.section or None,
            speaker=memory.speaker,
            version=entry.version,
            conflicts=list(
                dict.fromkeys(other for address in hit_addresses for other in conflicts.get(address, ()))
            ),
            why=_why(candidate) if explain else None,
            category=entry.category,
            conversation=setting.get("thread"),
            branch=setting.get("branch"),
            request=setting.get("request"),
            files=files.get(memory.exchange_id or "", []),
            gone=gone_names,
            **(marks(candidate.change, candidate.last_word) if candidate.change else {}),
        )
        for candidate, memory, hit_addresses, gone_names in zip(
            candidates, memories, addresses, names, strict=True
        )
        for entry, setting in [(candidate.entry, settings.get(memory.owner_id, {}))]
    ]


def _why(candidate: Candidate) -> Why:
    return Why(
        channels={
            name: Signal(
                rank=candidate.ranks[name],
                raw=round(match.raw, _DIGITS),
                contribution=round(candidate.parts[name], _DIGITS),
                terms=list(match.terms),
            )
            for name, match in candidate.matches.items()
        },
        adjustments={
            name: round(amount, _DIGITS)
            for name, amount in (candidate.parts | candidate.lifts | candidate.adjustments).items()
            if name not in candidate.matches
        },
    )


def entity_hits(tx: Transaction, kb_id: str, reaches: Sequence[Reach], scope: Scope, limit: int) -> list[Hit]:
    """Return the best entities that the walk reached and that some passage in scope names.

    That passage gives the hit its trust and folder.
    """
    scores, where = _best_scores([reach.entities for reach in reaches]), filters.where(scope)
    hits: list[Hit] = []
    rows = entities.by_id(tx, scores)
    for entity_id, score in scores.items():
        if len(hits) == limit:
            break
        for mention in passages.entries(
            tx, [row["key"] for row in entities.mentioning(tx, entity_id, where, 1)]
        ):
            [entity] = Describer(tx, kb_id, scope.moment).entities([rows[entity_id]])
            hits.append(
                Hit(
                    id=entity.id,
                    kb_id=kb_id,
                    type="entity",
                    content=f"{entity.name}: {entity.summary}",
                    score=round(score, 5),
                    uri=entity.uri,
                    source_uri=None,
                    title=entity.name,
                    at=times.to_datetime(mention.at),
                    trust=TRUSTS[mention.trust],
                    metadata={"type": entity.type},
                    folder=mention.folder,
                )
            )
    return hits


def relation_hits(
    tx: Transaction, kb_id: str, reaches: Sequence[Reach], scope: Scope, limit: int
) -> list[Hit]:
    """Return the best relations that the walk reached."""
    scores = _best_scores([reach.relations for reach in reaches])
    known = relations.by_id(tx, list(scores)[:limit])
    rows = [known[relation_id] for relation_id in list(scores)[:limit]]
    return [
        Hit(
            id=row.id,
            kb_id=kb_id,
            type="relation",
            content=fact.statement,
            score=round(scores[row.id], 5),
            uri=fact.uri,
            source_uri=None,
            title=None,
            at=times.to_datetime(row.valid_from),
            trust=fact.trust,
            metadata={
                "type": row.predicate,
                "source_id": row.subject_id,
                "target_id": row.object_id,
                "weight": row.weight,
            },
            folder=fact.folder,
            conflicts=fact.conflicts,
        )
        for row, fact in zip(rows, Describer(tx, kb_id, scope.moment).as_facts(rows), strict=True)
    ]


def interleave(passage_hits: list[Hit], *others: list[Hit], limit: int) -> list[Hit]:
    """Take hits of each kind in turn, with the graph's scores scaled to just under the best passage's."""
    scale = 0.95 * passage_hits[0].score if passage_hits else 1.0
    scaled = [[replace(hit, score=round(hit.score * scale, 5)) for hit in hits] for hits in others]
    in_turn = sorted(
        ((rank, hit) for hits in (passage_hits, *scaled) for rank, hit in enumerate(hits)),
        key=lambda item: item[0],
    )
    return sorted((hit for _, hit in in_turn[:limit]), key=lambda hit: -hit.score)


def _best_scores(scored: Sequence[dict[str, float]]) -> dict[str, float]:
    """Merge the scores of several queries, keeping the highest of each, best first."""
    best: dict[str, float] = {}
    for name, score in sorted(
        (item for scores in scored for item in scores.items()), key=lambda item: -item[1]
    ):
        best.setdefault(name, score)
    return best


_UNFILTERED_DEPTH = 100
_FILTER_PHRASES = {
    "expiry": "it has expired",
    "archived": "it is archived; memex prune restore brings it back",
    "unattached_vault": "its vault is not attached",
    "not_checked_out": "no shared file of this checkout has its text",
    "not_current": "it is not current: it has ended, was replaced or has not begun",
    "narration": "it is narration or an outline, which only the category filter finds",
    "as_of": "it was not current at that time",
}


def excluded_matches(tx: Transaction, scope: Scope, channels: Sequence[Channel]) -> dict[str, int]:
    """Count, for each filter, the relevant passages of an unfiltered search that it hides."""
    keys = {key for channel in channels for key in channel.find(filters.EVERYTHING, _UNFILTERED_DEPTH)}
    candidates = [Candidate(entry) for entry in passages.entries(tx, sorted(keys))]
    for channel in channels:
        channel.score(candidates)
    return passages.excluded_by(
        tx, scope, [candidate.entry.key for candidate in candidates if evidence_level(candidate) >= 1]
    )


def explain_record(tx: Transaction, address: str, scope: Scope, selection: Selection) -> str:
    """Say where one record stands in the result, or at which step it dropped out."""
    owner = lookup.owner_at(tx, address)

    def is_target(candidate: Candidate) -> bool:
        return owner.id in (candidate.entry.owner_id, candidate.repeats and candidate.repeats.owner_id)

    if owner.forgotten_at is not None:
        reason = f": {owner.forget_reason}" if owner.forget_reason else ""
        return f"It was forgotten at {times.local_time(owner.forgotten_at)}{reason}."
    for rank, hit in enumerate(selection.hits, 1):
        if is_target(hit):
            return f"It is hit {rank}, with a score of {hit.score:.3f}."
    keys = passages.keys_of_owner(tx, owner.id)
    if not passages.owners(tx, filters.where(scope), keys):
        hidden = passages.excluded_by(tx, scope, keys)
        names = [name for name, count in hidden.items() if count == len(keys)] or list(hidden)
        causes = (_FILTER_PHRASES.get(name, f"of the {name} filter") for name in names)
        return f"It is left out because {' and '.join(causes)}."
    for cut, phrase in (
        ("limit", "ranks below the limit; ask for more hits"),
        ("gap", "scores too far below the best hit"),
        ("floor", "is under the relevance floor"),
    ):
        for candidate in filter(is_target, selection.cut[cut]):
            signals = ", ".join(f"{name} {match.raw:.3f}" for name, match in candidate.matches.items())
            return f"With a score of {candidate.score:.3f} ({signals}) it {phrase}."
    return "No channel found it: it is not among the best matches by words or by meaning."


def explain_empty_result(tx: Transaction, excluded: dict[str, int]) -> tuple[str, str]:
    """Return the reason for an empty result, and a hint."""
    if not passages.totals(tx)[0]:
        return "the knowledge base is empty", "store or ingest something first"
    unasked = ("expiry", "not_current", "not_checked_out", "archived", "narration")
    if chosen := [name for name in excluded if name not in unasked]:
        return f"every match is hidden by a filter ({', '.join(chosen)})", "widen or drop the filters"
    if "narration" in excluded:
        return "the only matches are an agent's narration", "search with the category narration"
    if "archived" in excluded:
        return "the only matches are archived", "the user can list them with: memex prune ls"
    if list(excluded) == ["not_checked_out"]:
        return "the only matches were in shared files that this checkout no longer has", "see git's history"
    if excluded:
        return "every match has ended, expired or been replaced", "search as of another date"
    return (
        "nothing stored is relevant to this query",
        "try other words, or a name or identifier from the text",
    )


MAX_OMITTED_ADDRESSES = 5
MIN_EXCERPT_TOKENS = 8


def plain_text(result: SearchResult) -> str:
    return "\n".join(f"{hit.title or ''} {hit.content}" for hit in result.results)


def fit(
    result: SearchResult, max_tokens: int, render: Callable[[SearchResult], str] = plain_text
) -> SearchResult:
    """Keep the leading hits that fit in `max_tokens` once rendered. If none does, cut the first short."""

    def spare(candidate: SearchResult) -> int:
        return max_tokens - count_tokens(render(candidate))

    def keeping(count: int, offered: int = MAX_OMITTED_ADDRESSES) -> SearchResult:
        left_out = result.results[count:]
        what = f"{len(left_out)} more left out" if left_out else "cut short"
        note = f"{what} to fit {max_tokens} tokens; raise max_tokens or read an address"
        return replace(
            result,
            results=result.results[:count],
            truncated=True,
            omitted=[hit.uri for hit in left_out[:offered]],
            hint=f"{result.hint}; {note}" if result.hint else note,
        )

    if not result.results or spare(result) >= 0:
        return result
    count = 0
    while count + 1 < len(result.results) and spare(keeping(count + 1)) >= 0:
        count += 1
    if count:
        return keeping(count)
    first = result.results[0]
    shortened = keeping(1, offered=1)
    room = spare(replace(shortened, results=[replace(first, content="…")]))
    while True:  # Rendering can lengthen text, as JSON does by escaping.
        length = fitting_length(first.content, max(room, MIN_EXCERPT_TOKENS))
        excerpt = first.content if length == len(first.content) else first.content[:length].rstrip() + "…"
        shortened = replace(shortened, results=[replace(first, content=excerpt)])
        if spare(shortened) >= 0 or room <= MIN_EXCERPT_TOKENS:
            return shortened
        room += spare(shortened)
