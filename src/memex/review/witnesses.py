"""The stored passages that bear on a claim, and what each makes of it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile

from memex.domain import times
from memex.domain.names import Address
from memex.domain.results import Hit
from memex.domain.review import Witness
from memex.domain.scope import Scope
from memex.domain.vocabulary import KINDS, TRUSTS
from memex.graph import naming, predicates
from memex.graph.assertions import Assertion
from memex.graph.rules import statements
from memex.graph.rules.bearing import Bearing, bearing, terms_of_turns
from memex.review.clauses import Clause, clauses_of
from memex.review.comparing import Stance, stance
from memex.review.tokens import Token
from memex.search.bm25 import Lexicon
from memex.search.query import meaningful_words
from memex.storage import claims, entities, filters, lookup, passages
from memex.storage import statements as stored
from memex.storage.database import Transaction
from memex.storage.passages import Entry
from memex.text.periods import is_date_word
from memex.text.terms import words

_CANDIDATES = 40
_BEST_BY_WORDS = 12


@dataclass
class Testimony:
    """`ended` says why it no longer holds, and `successors` are the passages that ended it.

    `changes` are the passages that state the claim, and to which this one seems to tell of a change.
    """

    entry: Entry
    stance: Stance
    sentence: str
    ended: str | None = None
    successors: Sequence[int] = ()
    changes: Sequence[int] = ()

    @property
    def uri(self) -> str:
        return self.entry.address

    @property
    def rank(self) -> tuple[int, int]:
        return self.entry.trust, self.entry.at

    def shown(self, outdated: bool = False) -> Witness:
        entry = self.entry
        return Witness(
            uri=str(Address("doc", entry.revision_id or "")) if self.ended == "revised" else self.uri,
            content=self.sentence,
            at=times.to_datetime(entry.at),
            trust=TRUSTS[entry.trust],
            source_uri=entry.uri,
            outdated=outdated or self.ended is not None,
        )


def _without_pages(scope: Scope) -> Scope:
    """A page only repeats its sources, and at a later date."""
    return replace(
        scope, kinds=tuple(kind for kind in scope.kinds or (*KINDS, "fact") if kind != "page") or ("",)
    )


def keys_of(tx: Transaction, hits: Sequence[Hit]) -> list[int]:
    keys = []
    for hit in hits:
        if hit.type == "fact":
            keys += passages.keys_of_owner(tx, hit.id)[:1]
        elif hit.passage_uri and hit.type != "page":
            _, revision_id, ordinal = Address.parse(hit.passage_uri)
            keys += passages.keys_of_revision(tx, revision_id)[(ordinal or 1) - 1 : ordinal]
    return keys


def hear(tx: Transaction, claim: Clause, scope: Scope, found: Collection[int]) -> list[Testimony]:
    """Those that have ended are heard too, so as to tell a replaced statement from an unknown one."""
    scope = _without_pages(scope)
    ever = filters.where(scope, any_time=True)
    by_graph = {} if claim.negated else _by_graph(tx, claim, scope.moment)
    lexicon, keys = Lexicon(tx), {*found, *by_graph}
    topic = tuple(word.term for token in claim.subject for word in meaningful_words(token.word))
    every_word = [word.term for word in meaningful_words(claim.sentence)]
    frames = [tuple(every_word), (*topic, *[term for term in every_word if term not in topic][:1]), topic]
    for where in (filters.where(scope), ever):
        for terms in filter(None, dict.fromkeys(frames)):
            keys.update(row["key"] for row in tx.keyword_candidates([terms], where, _CANDIDATES))
    if sought := lexicon.rarest_present(every_word):
        keys.update(row["key"] for row in tx.keyword_candidates(sought, ever, _BEST_BY_WORDS))
    if turns := terms_of_turns(claim.sentence, every_word):
        keys.update(row["key"] for row in tx.keyword_candidates(turns, filters.where(scope), _CANDIDATES))
    heard = [_testimony(claim, entry, by_graph) for entry in passages.entries(tx, keys, ever)]
    if not claim.is_past:  # What happened stays true.
        _note_news(claim, heard)
    heard = [each for each in heard if each.stance or each.changes or each.entry.key in found]
    return _with_endings(tx, claim, heard, scope)


def _note_news(claim: Clause, heard: Sequence[Testimony]) -> None:
    stating = [each.entry for each in heard if each.stance in (Stance.STATES, Stance.IMPLIES)]
    questions = list(_questions(claim))
    for each in (each for each in heard if each.stance <= Stance.DOUBTS):
        each.changes = [
            old.key
            for old in stating
            if any(bearing(each.entry, old, asked) >= enough for asked, enough in questions)
        ]


def _questions(claim: Clause) -> Iterator[tuple[set[str], Bearing]]:
    """The terms of each question that it answers, with the bearing that news needs to put it in doubt."""
    verb = [claim.verb] if claim.verb else []
    plain = [token for token in claim.rest if not token.named and not is_date_word(token.word)]
    purpose = dropwhile(lambda token: token.word != "for", plain[1:])
    # After a verb other than "is", several values may hold, so a new state is not enough.
    usual = Bearing.NEW_STATE if claim.is_copular else Bearing.NEW_VALUE
    yield _terms(*claim.subject, *verb, *claim.rest[: claim.is_passive], *purpose), usual  # What?
    yield _terms(*claim.subject, *verb, *plain), usual  # Which, or how many?
    if not any(token.article for token in claim.subject):
        yield _terms(*verb, *claim.rest), Bearing.GIVEN_UP  # Who?


def _terms(*tokens: Token) -> set[str]:
    return {word.term for token in tokens for word in words(token.word)}


def successors_of(tx: Transaction, ended: Sequence[Testimony], scope: Scope) -> list[Testimony]:
    keys = {key for each in ended for key in each.successors}
    entries = passages.entries(tx, keys, filters.where(scope, any_time=True))
    current = passages.owners(tx, filters.where(scope), list(keys))
    return [
        Testimony(entry, Stance.EXCLUDES, entry.text, None if entry.key in current else "superseded")
        for entry in entries
    ]


def _testimony(claim: Clause, entry: Entry, by_graph: dict[int, Stance]) -> Testimony:
    said = clauses_of(entry.text, entry.speaker) + (clauses_of(entry.text) if entry.speaker else ())
    best, sentence = max(
        ((stance(claim, each), each.sentence) for each in said),
        key=lambda pair: pair[0],
        default=(Stance.SILENT, ""),
    )
    related = by_graph.get(entry.key, Stance.SILENT)
    if best < Stance.IMPLIES and related > best:
        return Testimony(entry, related, entry.text)
    return Testimony(entry, best, sentence if best else entry.text)


def _by_graph(tx: Transaction, claim: Clause, moment: int) -> dict[int, Stance]:
    """The graph knows other wordings, aliases, and the relations that a caller or an LLM gave."""
    read = statements.read(claim.sentence, moment)
    if read.uncovered or len(read.assertions) != 1 or read.assertions[0].mode == "deny":
        return {}
    said = read.assertions[0]
    names = {naming.key_of(thing.name) for thing in (said.subject, said.object)}
    if not _is_all_of(claim, said):
        return {}
    known = entities.named(tx, names)
    holders, values = (
        {row.canonical_id for row in known.get(naming.key_of(thing.name), [])}
        for thing in (said.subject, said.object)[:: -1 if predicates.traits(said.predicate).of_object else 1]
    )
    found: dict[int, Stance] = {}
    for row in (row for holder in holders for row in claims.whole_slot(tx, holder, predicates.slot_of(said))):
        if row.key is None or row.predicate != said.predicate:
            continue
        if row.value_id in values:
            found[row.key] = Stance.DENIES if row.mode == "deny" else Stance.STATES
        elif row.mode == "set" and said.mode == "set":
            found.setdefault(row.key, Stance.EXCLUDES)
    return found


def _is_all_of(claim: Clause, said: Assertion) -> bool:
    """A relation does not verify a claim that goes on to give a further name, number or purpose."""
    named = {word.term for thing in (said.subject, said.object) for word in meaningful_words(thing.name)}
    others = [
        each for each in claim.tokens if named.isdisjoint(word.term for word in meaningful_words(each.word))
    ]
    return not any(token.named for token in others) and claim.tokens[-1] not in others[1:]


def _with_endings(tx: Transaction, claim: Clause, heard: list[Testimony], scope: Scope) -> list[Testimony]:
    keys = [each.entry.key for each in heard]
    current = passages.owners(tx, filters.where(scope), keys)
    endings = [
        row
        for row in {
            (row["key"], row["subject_id"], row["predicate"], row["object_id"]): row
            for row in claims.endings(tx, keys)
            if row["at"] <= scope.moment
        }.values()
        if row["ended_by"] and row["valid_to"] <= scope.moment
    ]
    names = entities.by_id(tx, {row[end] for row in endings for end in ("subject_id", "object_id")})
    wholly = stored.outdated(tx, keys, scope.moment)
    for each in heard:
        key, said = each.entry.key, {word.term for word in meaningful_words(each.sentence)}
        if each.stance is Stance.STATES:
            said = {word.term for word in meaningful_words(claim.sentence)}
        own = [
            row
            for row in endings
            if row["key"] == key
            and (
                key in wholly
                or _names_both(said, names[row["subject_id"]].name, names[row["object_id"]].name)
            )
        ]
        if own and each.stance is not Stance.DENIES:
            each.ended = "replaced"
            each.successors = [row["ender_key"] for row in own if row["ender_key"] is not None]
        elif key not in current:
            _explain_end(tx, each)
    begun = stored.begun(tx, keys, scope.moment)
    return [each for each in heard if each.entry.key in current or each.entry.key in begun]


def _names_both(said: set[str], subject: str, target: str) -> bool:
    names = [name for name in (subject, target) if name != "user"]
    return all(word.term in said for name in names for word in meaningful_words(name))


def _explain_end(tx: Transaction, testimony: Testimony) -> None:
    owner = lookup.owner_at(tx, testimony.uri)
    if owner.superseded_by:
        testimony.ended = "superseded"
        testimony.successors = passages.keys_of_owner(tx, owner.superseded_by)[:1]
    else:
        testimony.ended = "expired" if testimony.entry.is_fact else "revised"
