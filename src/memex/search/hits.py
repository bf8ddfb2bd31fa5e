"""Candidates as the hits that callers see."""

from collections.abc import Sequence

from memex.domain import times
from memex.domain.names import Address
from memex.domain.results import Hit, Signal, Why
from memex.domain.vocabulary import TRUSTS
from memex.graph.describing import marks
from memex.search.candidates import Candidate
from memex.storage import gone, recall, reviews, sources, turns
from memex.storage.database import Transaction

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
    settings = turns.settings_of(tx, [memory.owner_id for memory in messages]) if messages else {}
    files = recall.changed_files(tx, [memory.exchange_id or "" for memory in messages]) if messages else {}
    entries = [candidate.entry for candidate in candidates]
    names = gone.named_in(tx, [(entry.kind, entry.folder, entry.text) for entry in entries])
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
