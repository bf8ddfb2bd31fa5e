"""Which pages are wanted, and the passages that each is to be written from."""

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

_OF_SEVERAL_PROJECTS = f"{PROJECTS}/shared"
_FOR_A_FIRST_PAGE, _FOR_ANOTHER_REVISION = 3, 2
_MOST_PASSAGES, _MOST_TOKENS = 24, 2400


def stale(tx: Transaction, scope: Scope) -> Iterator[Proposal]:
    """These and the `wanted` have no passages yet: `with_material` adds them to the few that are shown."""
    for page in pages.current(tx, filters.where(scope), scope.now):
        if page.stale:
            yield Proposal("stale", page_address(page.id), str(Address("doc", page.revision_id)))


def wanted(tx: Transaction, scope: Scope) -> Iterator[Proposal]:
    """The best known entities first."""
    where = filters.where(scope)
    written = {page.entity_id: page for page in pages.current(tx, where, scope.now)}
    known = [row["id"] for row in pages.well_known(tx, where, scope.now, _FOR_A_FIRST_PAGE)]
    named = entities.by_id(tx, known)
    for entity_id in (each for each in known if named[each].name != USER.name):
        if (page := written.get(entity_id)) is None:
            yield Proposal("page", entity_address(entity_id), "")
        elif not page.stale and len(_unseen(tx, page, entity_id, scope)) >= _FOR_ANOTHER_REVISION:
            yield Proposal("page", entity_address(entity_id), str(Address("doc", page.revision_id)))


def with_material(tx: Transaction, proposal: Proposal, scope: Scope) -> Proposal:
    """A passage that the page already cites keeps its number, so that the page's text can be carried over."""
    where = filters.where(scope)
    written = pages.current(tx, where, scope.now) if proposal.other else []
    page = next((each for each in written if each.revision_id == id_in(proposal.other)), None)
    entity_id = page.entity_id if page else id_in(proposal.subject)
    cited = pages.cited_by(tx, page.id) if page else []
    standing = [entry_of(tx, each) for each in cited if not pages.change_in(tx, each)]
    unseen = _unseen(tx, page, entity_id, scope) if page and entity_id else []
    keys = pages.naming(tx, entity_id, where, scope.now, 0, 8 * _MOST_PASSAGES) if entity_id else []
    half = _MOST_PASSAGES // 2
    chosen = _fitting([*unseen[:half], *standing, *_in_order(tx, keys)])
    return proposal._replace(folder=_common_folder(chosen), offered=_numbered(tx, chosen, cited))


def entry_of(tx: Transaction, cited: Cited) -> Entry:
    """For one that is current. It goes by its owner, since a merged revision may have another id."""
    owner = lookup.owner_at(tx, cited.owner_id)
    keys = (
        sorted(passages.keys_of_owner(tx, owner.id))
        if isinstance(owner, FactRow)
        else passages.keys_of_revision(tx, owner.revision_id)
    )
    return passages.entries(tx, keys[: cited.ordinal][-1:])[0]


def as_cited(tx: Transaction, entry: Entry, number: int) -> Cited:
    revision = sources.revision(tx, entry.revision_id) if entry.revision_id else None
    content_hash = revision.content_hash if revision else ""
    return Cited(number, passage_address(entry), entry.owner_id, entry.ordinal, content_hash)


def material(tx: Transaction, offered: Sequence[Cited]) -> list[Material]:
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


def _unseen(tx: Transaction, page: PageRow, entity_id: str, scope: Scope) -> list[Entry]:
    keys = pages.naming(tx, entity_id, filters.where(scope), scope.now, page.written_at, 8 * _MOST_PASSAGES)
    shown = pages.shown_to(tx, page.id) if keys else set()
    return list(
        {fold(each.text): each for each in _in_order(tx, keys) if passage_address(each) not in shown}.values()
    )


def _in_order(tx: Transaction, keys: Sequence[int]) -> list[Entry]:
    by_key = {entry.key: entry for entry in passages.entries(tx, keys)}
    return [by_key[key] for key in keys]


def _fitting(entries: Sequence[Entry]) -> list[Entry]:
    """Each text and each address once, oldest first."""
    chosen: dict[str, Entry] = {}
    room = _MOST_TOKENS
    for entry in entries:
        is_new = fold(entry.text) not in chosen and (entry.ordinal == 1 or not entry.is_fact)
        if is_new and len(chosen) < _MOST_PASSAGES and count_tokens(entry.text) <= room:
            chosen[fold(entry.text)] = entry
            room -= count_tokens(entry.text)
    return sorted(chosen.values(), key=lambda entry: (entry.at, entry.key))


def _numbered(tx: Transaction, entries: Sequence[Entry], cited: Sequence[Cited]) -> tuple[Cited, ...]:
    earlier = {(each.owner_id, each.ordinal): each.number for each in cited}
    unused = count(max(earlier.values(), default=0) + 1)
    return tuple(
        sorted(
            as_cited(tx, each, earlier.get((each.owner_id, each.ordinal)) or next(unused)) for each in entries
        )
    )


def _common_folder(entries: Sequence[Entry]) -> str:
    """Return where a page goes. One that tells what was said in a project must not be global."""
    folders = [entry.folder for entry in entries]
    in_projects, common = list(filter(is_in_a_project, folders)), []
    for segments in zip(*(folder.split("/") for folder in in_projects or folders), strict=False):
        if len(set(segments)) > 1:
            break
        common.append(segments[0])
    return _OF_SEVERAL_PROJECTS if in_projects and len(common) == 1 else "/".join(common)


def passage_address(entry: Entry) -> str:
    return str(Address("chunk", entry.revision_id, entry.ordinal)) if entry.revision_id else entry.address
