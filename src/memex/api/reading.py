"""Reading a record, and its history, by address."""

from itertools import groupby

from memex.domain import limits, times
from memex.domain.errors import InvalidInputError
from memex.domain.names import Address
from memex.domain.records import Fact, History, Reading, Revision, Source
from memex.domain.vocabulary import choose
from memex.storage import audit, facts, lookup, passages, sources
from memex.storage.database import Transaction
from memex.storage.lookup import Place
from memex.text.tokens import fitting_length

GRANULARITIES = ("chunk", "section", "document")


def read(
    tx: Transaction, address: str, granularity: str | None, max_tokens: int | None, offset: int
) -> Reading:
    granularity = granularity and choose("granularity", granularity, GRANULARITIES)
    found = lookup.resolve(tx, address)
    provenance = describe(tx, found)
    title = found.revision.title if isinstance(found, Place) else None
    if provenance.forgotten:
        text = ""
    else:
        text = _text(tx, found, granularity) if isinstance(found, Place) else found.statement
    if limits.check_offset(offset) > len(text) > 0:
        raise InvalidInputError(f"the offset {offset:,} is past the end, which is at {len(text):,}")
    rest = text[offset:]
    length = (
        len(rest)
        if limits.check_budget(max_tokens) is None
        else max(1, fitting_length(rest, max_tokens or 0))
    )
    return Reading(
        uri=str(Address.parse(address)) if Address.is_meant(address) else provenance.uri,
        title=title,
        content=rest[:length],
        truncated=length < len(rest),
        next_offset=offset + length if length < len(rest) else None,
        provenance=provenance,
    )


def describe(tx: Transaction, found: Place | facts.FactRow) -> Source | Fact:
    if isinstance(found, Place):
        return sources.describe(tx, found.source, found.revision)
    return facts.describe(tx, found)


def history(tx: Transaction, address: str) -> History:
    owner = lookup.owner_at(tx, address)
    revisions = [
        Revision(
            uri=str(Address("doc", revision.id)),
            number=revision.number,
            at=times.to_datetime(revision.at),
            title=revision.title,
            version=revision.version,
            content=sources.content(tx, revision.id),
        )
        for revision in sources.revisions(tx, owner.id)
    ]
    uri = lookup.address_of(owner)
    if isinstance(owner, facts.FactRow):
        at = times.to_datetime(owner.created_at)
        revisions = [Revision(uri=uri, number=1, at=at, title=None, version=None, content=owner.statement)]
    return History(uri=uri, revisions=revisions, events=audit.events(tx, uri))


def _text(tx: Transaction, place: Place, granularity: str | None) -> str:
    """A passage's address reads as that passage, and any other as the whole text, unless told otherwise."""
    granularity = granularity or ("chunk" if place.ordinal else "document")
    if granularity == "document":
        return sources.content(tx, place.revision.id)
    rows = passages.of_revision(tx, place.revision.id)
    chosen = rows[(place.ordinal or 1) - 1]
    if granularity == "chunk":
        return chosen.text
    sections = (list(members) for _, members in groupby(rows, key=lambda row: row.section))
    section = next(members for members in sections if members[-1].ordinal >= chosen.ordinal)
    return sources.content(tx, place.revision.id)[
        section[0].start : section[-1].start + len(section[-1].text)
    ]
