"""Finds the pages that need writing, and chooses the passages that each is to be written from."""

from collections.abc import Iterator, Sequence
from itertools import count

from memex.domain import times
from memex.domain.names import PROJECTS, Address, entity_address, id_in, is_in_a_project, page_address
from memex.domain.review import Material
from memex.domain.scope import Scope
from memex.domain.vocabulary import TRUSTS
from memex.graph.assertions import USER
from memex.storage import entities, filters, lookup, pages, passages, sources
from memex.storage.database import Transaction
from memex.storage.facts import FactRow
from memex.storage.pages import Cited, PageRow
from memex.storage.passages import Entry
from memex.storage.proposals import Proposal
from memex.text.terms import fold
from memex.text.tokens import count_tokens

_SHARED_FOLDER = f"{PROJECTS}/shared"
_MIN_FOR_FIRST_PAGE, _MIN_NEW_FOR_REVISION = 3, 2
_MAX_PASSAGES, _MAX_TOKENS = 24, 2400


def stale(tx: Transaction, scope: Scope) -> Iterator[Proposal]:
    """Yield a proposal for each page that cites something that has changed.

    The proposals have no passages yet: `with_material` adds them, only to the few that are shown.
    """
    for page in pages.current(tx, filters.where(scope), scope.now):
        if page.stale:
            yield Proposal("stale", page_address(page.id), str(Address("doc", page.revision_id)))


def wanted(tx: Transaction, scope: Scope) -> Iterator[Proposal]:
    """Yield a proposal for each entity that needs a page, or has new passages for it, best known first.

    As with stale pages, the proposals have no passages yet.
    """
    where = filters.where(scope)
    written = {page.entity_id: page for page in pages.current(tx, where, scope.now)}
    known = [row["id"] for row in pages.well_known(tx, where, scope.now, _MIN_FOR_FIRST_PAGE)]
    named = entities.by_id(tx, known)
    for entity_id in (known_id for known_id in known if named[known_id].name != USER.name):
        if (page := written.get(entity_id)) is None:
            yield Proposal("page", entity_address(entity_id), "")
        elif not page.stale and len(_new_passages(tx, page, entity_id, scope)) >= _MIN_NEW_FOR_REVISION:
            yield Proposal("page", entity_address(entity_id), str(Address("doc", page.revision_id)))


def with_material(tx: Transaction, proposal: Proposal, scope: Scope) -> Proposal:
    """Return the proposal with the numbered passages to write from, and the page's folder.

    A passage that the page already cites keeps its number, so that the page's text can be carried over.
    """
    where = filters.where(scope)
    written = pages.current(tx, where, scope.now) if proposal.other else []
    page = next((row for row in written if row.revision_id == id_in(proposal.other)), None)
    entity_id = page.entity_id if page else id_in(proposal.subject)
    cited = pages.cited_by(tx, page.id) if page else []
    still_current = [entry_of(tx, citation) for citation in cited if not pages.change_in(tx, citation)]
    unseen = _new_passages(tx, page, entity_id, scope) if page and entity_id else []
    keys = pages.naming(tx, entity_id, where, scope.now, 0, 8 * _MAX_PASSAGES) if entity_id else []
    half = _MAX_PASSAGES // 2
    chosen = _within_budget([*unseen[:half], *still_current, *_entries_in_order(tx, keys)])
    return proposal._replace(folder=_common_folder(chosen), offered=_number_citations(tx, chosen, cited))


def entry_of(tx: Transaction, cited: Cited) -> Entry:
    """Return the passage behind a citation, which must still be current.

    It is looked up by its owner, since a revision may have another id after a merge.
    """
    owner = lookup.owner_at(tx, cited.owner_id)
    keys = (
        sorted(passages.keys_of_owner(tx, owner.id))
        if isinstance(owner, FactRow)
        else passages.keys_of_revision(tx, owner.revision_id)
    )
    return passages.entries(tx, keys[: cited.ordinal][-1:])[0]


def as_cited(tx: Transaction, entry: Entry, number: int) -> Cited:
    """Return a citation of a passage, with its revision's hash so that a later change can be noticed."""
    revision = sources.revision(tx, entry.revision_id) if entry.revision_id else None
    content_hash = revision.content_hash if revision else ""
    return Cited(number, passage_address(entry), entry.owner_id, entry.ordinal, content_hash)


def material(tx: Transaction, offered: Sequence[Cited]) -> list[Material]:
    """Return the cited passages as the numbered records that a writer is shown."""
    return [
        Material(
            number=cited.number,
            uri=cited.address,
            content=f"{entry.speaker}: {entry.text}" if entry.speaker else entry.text,
            at=times.to_datetime(entry.at),
            trust=TRUSTS[entry.trust],
            title=entry.title,
        )
        for cited in offered
        for entry in [entry_of(tx, cited)]
    ]


def _new_passages(tx: Transaction, page: PageRow, entity_id: str, scope: Scope) -> list[Entry]:
    """Return the passages about an entity that are newer than its page and that its writer was not shown."""
    keys = pages.naming(tx, entity_id, filters.where(scope), scope.now, page.written_at, 8 * _MAX_PASSAGES)
    shown = pages.shown_to(tx, page.id) if keys else set()
    return list(
        {
            fold(entry.text): entry
            for entry in _entries_in_order(tx, keys)
            if passage_address(entry) not in shown
        }.values()
    )


def _entries_in_order(tx: Transaction, keys: Sequence[int]) -> list[Entry]:
    by_key = {entry.key: entry for entry in passages.entries(tx, keys)}
    return [by_key[key] for key in keys]


def _within_budget(entries: Sequence[Entry]) -> list[Entry]:
    """Return the first passages that fit the limits, sorted oldest first, with each text and address once."""
    chosen: dict[str, Entry] = {}
    tokens_left = _MAX_TOKENS
    for entry in entries:
        is_new = fold(entry.text) not in chosen and (entry.ordinal == 1 or not entry.is_fact)
        if is_new and len(chosen) < _MAX_PASSAGES and count_tokens(entry.text) <= tokens_left:
            chosen[fold(entry.text)] = entry
            tokens_left -= count_tokens(entry.text)
    return sorted(chosen.values(), key=lambda entry: (entry.at, entry.key))


def _number_citations(tx: Transaction, entries: Sequence[Entry], cited: Sequence[Cited]) -> tuple[Cited, ...]:
    """Return citations of these passages. One that was cited before keeps its number."""
    earlier = {(citation.owner_id, citation.ordinal): citation.number for citation in cited}
    unused = count(max(earlier.values(), default=0) + 1)
    return tuple(
        sorted(
            as_cited(tx, entry, earlier.get((entry.owner_id, entry.ordinal)) or next(unused))
            for entry in entries
        )
    )


def _common_folder(entries: Sequence[Entry]) -> str:
    """Return the folder for a page: the deepest one that its passages share.

    A page that repeats what was said in a project must not be global.
    """
    folders = [entry.folder for entry in entries]
    in_projects, common = list(filter(is_in_a_project, folders)), []
    for segments in zip(*(folder.split("/") for folder in in_projects or folders), strict=False):
        if len(set(segments)) > 1:
            break
        common.append(segments[0])
    return _SHARED_FOLDER if in_projects and len(common) == 1 else "/".join(common)


def passage_address(entry: Entry) -> str:
    """Return a passage's own address, or its record's if it belongs to no revision."""
    return str(Address("chunk", entry.revision_id, entry.ordinal)) if entry.revision_id else entry.address
