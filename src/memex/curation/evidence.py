"""The stored passages that bear on a claim, and what each makes of it."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import pairwise

from memex.curation.candidates import as_told
from memex.domain import times
from memex.domain.names import KINDS, TRUSTS, Address
from memex.domain.results import Hit, Witness
from memex.domain.scope import Scope
from memex.language import changes, entity_names, lexicon, parser, predicates, tagger
from memex.language.changes import Verdict
from memex.language.sentences import asserted_part, is_question, sentences
from memex.search.bm25 import Lexicon
from memex.search.query import meaningful_words
from memex.storage import filters, verdicts
from memex.storage.database import Transaction
from memex.storage.graph import claims, entities
from memex.storage.records import links, lookup, passages
from memex.storage.records.passages import Entry
from memex.storage.verdicts import Change
from memex.text.terms import names_in, words
from memex.text.words import word_set

WITH_EVERY_WORD, BEST_BY_WORDS = 40, 12
# Of the statements that words and the graph do not settle, so many go to the judge.
MAX_COMPARED = 12
# The passages were not chosen as the judge's pairs are, so a bare possibility is not enough.
MIN_CONFIDENCE = 0.6

_JOIN = re.compile(r"; |,? (?:and|but|while|whereas) ")
_FIGURE = re.compile(r"(?:(?<!\w)-)?\d+(?:\.\d+)*")
_WORD = re.compile(rf"{_FIGURE.pattern}|[^\W\d]+[+#]*|[$€£%]")
_NEGATION = re.compile(r"(?i)n['’]t\b|\b(?:not|never|no longer)\b")
# These change nothing of what a statement says.
_FILLERS = word_set("a an the now still currently also anymore do does")


class Stance(IntEnum):
    """What a passage makes of a claim, from the least to the most telling."""

    SILENT = 0
    DOUBTS = 1
    EXCLUDES = 2
    DENIES = 3
    STATES = 4


@dataclass
class Evidence:
    """`ended` says why it no longer holds. `changes` are the stored verdicts that bear on its sentence."""

    entry: Entry
    stance: Stance
    sentence: str
    ended: str | None = None
    successors: Sequence[int] = ()
    changes: Sequence[Change] = ()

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


def clauses_of(sentence: str) -> list[str]:
    """Split a sentence at each joining word with a verb on both sides. A bare verb keeps the subject."""
    sentence = tagger.normalised(sentence)
    tokens = tagger.tag(sentence)
    verbs = [token.start for token in tokens if token.tag == "aux" or (token.verb and token.verb.form == "s")]
    found, start = [], 0
    for join, following in pairwise([*_JOIN.finditer(sentence), None]):
        assert join
        end = following.start() if following else len(sentence)
        if any(start <= verb < join.start() for verb in verbs) and any(
            join.end() <= verb < end for verb in verbs
        ):
            found.append((start, join.start()))
            start = join.end()
    found.append((start, len(sentence)))
    subject = sentence[: verbs[0]] if verbs else ""
    return [(subject if start and start in verbs else "") + sentence[start:end] for start, end in found]


def is_negated(claim: str) -> bool:
    return bool(_NEGATION.search(claim))


def keys_of(tx: Transaction, hits: Sequence[Hit]) -> list[int]:
    keys = []
    for hit in hits:
        if hit.type == "fact":
            keys += passages.keys_of_owner(tx, hit.id)[:1]
        elif hit.passage_uri and hit.type != "page":
            _, revision_id, ordinal = Address.parse(hit.passage_uri)
            keys += passages.keys_of_revision(tx, revision_id)[(ordinal or 1) - 1 : ordinal]
    return keys


def collect(tx: Transaction, claim: str, scope: Scope, found: Collection[int]) -> list[Evidence]:
    """Return the passages that may bear on a claim, the closest first, as far as words and the graph tell.

    Those that have ended are among them, so as to tell a replaced statement from an unknown one.
    """
    # A page only repeats its sources, and at a later date.
    scope = replace(
        scope, kinds=tuple(kind for kind in scope.kinds or (*KINDS, "fact") if kind != "page") or ("",)
    )
    current, ever = filters.where(scope), filters.where(scope, any_time=True)
    by_graph, lexicon = _by_graph(tx, claim, scope.moment), Lexicon(tx)
    weights = lexicon.weights([word.term for word in meaningful_words(_NEGATION.sub("", claim))])
    keys = {*found, *by_graph}
    for where in (current, ever) if weights else ():
        keys.update(row["key"] for row in tx.keyword_candidates([tuple(weights)], where, WITH_EVERY_WORD))
    if sought := lexicon.rarest_present(list(weights)):
        keys.update(row["key"] for row in tx.keyword_candidates(sought, ever, BEST_BY_WORDS))

    def shared(text: str) -> float:
        return sum(weights.get(term, 0) for term in {word.term for word in words(text)})

    collected = []
    begun = {*passages.owners(tx, current, list(keys)), *links.begun_passages(tx, keys, scope.moment)}
    for entry in passages.entries(tx, begun, ever):
        said = [sentence for sentence in sentences(entry.text) if not is_question(sentence)]
        stance, sentence = max(
            ((_by_words(claim, told, entry), told) for told in said), default=(Stance.SILENT, "")
        )
        if not stance:
            closest = changes.statements_in(entry.text) or [entry.text]
            sentence = max(closest, key=lambda statement: shared(as_told(statement, entry)))
            stance = by_graph.get(entry.key, Stance.SILENT)
            if stance is Stance.STATES and not _has_its_figures(entry, claim):
                stance = Stance.SILENT
        collected.append(Evidence(entry, stance, sentence))
    return sorted(
        collected, key=lambda piece: (piece.entry.key not in found, -shared(piece.sentence), -piece.entry.at)
    )


def _by_words(claim: str, sentence: str, entry: Entry) -> Stance:
    """Tell whether a sentence has the very claim, or its very denial, as one of its clauses."""
    wanted = _wording(claim)
    for told in {sentence, as_told(sentence, entry)}:
        for clause in {told, *clauses_of(asserted_part(told))}:
            said = _wording(clause)
            if said == wanted:
                return Stance.STATES if is_negated(claim) == is_negated(clause) else Stance.DENIES
            # "... for invoices" still says it, while "not ... on Sundays" denies less.
            goes_on = said[: len(wanted)] == wanted and said[len(wanted)] in lexicon.PREPOSITIONS - {"of"}
            if (
                goes_on
                and asserted_part(clause) == clause
                and not is_negated(claim)
                and not is_negated(clause)
            ):
                return Stance.STATES
    return Stance.SILENT


def _wording(clause: str) -> list[str]:
    """Return a clause's words in order. Signs, points and tense count; a verb's final s does not."""
    plain = _NEGATION.sub("", clause.lower().replace("’", "'").replace("can't", "can not"))
    written = (word for word in _WORD.findall(plain) if word not in _FILLERS)
    return [
        "have" if word == "has" else word.removesuffix("s") if len(word) > 3 else word for word in written
    ]


def _has_its_figures(entry: Entry, claim: str) -> bool:
    return set(_FIGURE.findall(claim)) <= set(_FIGURE.findall(f"{entry.title or ''} {entry.text}"))


def _by_graph(tx: Transaction, claim: str, moment: int) -> dict[int, Stance]:
    """Ask the graph, which knows other wordings, aliases, and the relations that a caller or an LLM gave."""
    read = parser.read_statements(claim, moment)
    if read.uncovered or len(read.assertions) != 1 or read.assertions[0].mode == "deny":
        return {}
    said = read.assertions[0]
    ends = (said.subject.name, said.object.name)
    named = {word.term for name in ends for word in words(name)}
    # A relation does not verify a claim that goes on to give a further name, number or purpose.
    if not named.issuperset([*names_in(claim), words(claim)[-1].term]):
        return {}
    known = entities.named(tx, set(map(entity_names.key_of, ends)))
    holders, values = (
        {row.canonical_id for row in known.get(entity_names.key_of(name), [])}
        for name in ends[:: -1 if predicates.traits(said.predicate).of_object else 1]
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


def to_compare(collected: Sequence[Evidence]) -> list[Evidence]:
    """Return the passages on which the judge is asked. It may also overrule the graph's guess."""
    return [piece for piece in collected if piece.stance in (Stance.SILENT, Stance.EXCLUDES)][:MAX_COMPARED]


def take_verdict(claim: str, evidence: Evidence, verdict: Verdict | None) -> None:
    """Set a passage's stance by the judge's verdict, which verifies no name or number that it lacks."""
    if verdict is None or (evidence.stance and verdict.replaces >= changes.RULED_OUT):
        return
    entry, evidence.stance = evidence.entry, Stance.SILENT
    if verdict.confidence < MIN_CONFIDENCE:
        return
    held = {word.term for word in words(f"{entry.title or ''} {entry.speaker or ''} {entry.text}")}
    has_its_values = _has_its_figures(entry, claim) and all(
        name in held for name in names_in(claim) if name.isalpha()
    )
    # Only a record that names the very value can speak against its denial.
    if verdict.outcome == "replaces" and (has_its_values or not is_negated(claim)):
        evidence.stance = Stance.EXCLUDES if verdict.replaces >= changes.SURE else Stance.DOUBTS
    elif (
        verdict.outcome == "restates"
        and has_its_values
        and asserted_part(evidence.sentence)
        and _is_in_one_clause(claim, evidence.sentence)
    ):
        evidence.stance = Stance.STATES


def _is_in_one_clause(claim: str, sentence: str) -> bool:
    """False if the claim takes words from two clauses: "A uses B and C uses D" does not say "A uses D"."""
    wanted = {word.term for word in meaningful_words(claim)}
    by_clause = [wanted & {word.term for word in words(clause)} for clause in clauses_of(sentence)]
    return set().union(*by_clause) in by_clause


def note_endings(tx: Transaction, claim: str, collected: Sequence[Evidence], scope: Scope) -> None:
    """Mark the evidence that no longer holds, and say what took its place."""
    keys = [evidence.entry.key for evidence in collected]
    current, found = passages.owners(tx, filters.where(scope), keys), verdicts.changes(tx, keys, scope.moment)
    for evidence in collected:
        said = claim if evidence.stance is Stance.STATES else evidence.sentence
        bearing = [
            change for change in found.get(evidence.entry.key, ()) if _bears_on(tx, change, said, evidence)
        ]
        evidence.changes = [change for change in bearing if not change.challenges]
        if sure := [change for change in bearing if change.is_sure]:
            evidence.ended = "replaced"
            evidence.successors = [change.later_key for change in sure if change.has_successor]
        elif evidence.entry.key not in current:
            owner = lookup.owner_at(tx, evidence.uri)
            evidence.ended = (
                "superseded" if owner.superseded_by else "expired" if evidence.entry.is_fact else "revised"
            )
            evidence.successors = (
                passages.keys_of_owner(tx, owner.superseded_by)[:1] if owner.superseded_by else ()
            )


def _bears_on(tx: Transaction, change: Change, said: str, evidence: Evidence) -> bool:
    """Tell whether a change to a part of a passage is to the part that says this."""
    if change.whole:
        return True
    ended = [
        row for row in claims.endings(tx, [change.key]) if row["ended_by"] and row["valid_to"] == change.at
    ]
    if not ended:
        return evidence.sentence in change.statement or change.statement in evidence.sentence
    terms = {word.term for word in words(said)}
    names = entities.by_id(tx, {row[end] for row in ended for end in ("subject_id", "object_id")})
    return any(
        terms.issuperset(
            word.term
            for end in ("subject_id", "object_id")
            if (name := names[row[end]].name) != "user"
            for word in meaningful_words(name)
        )
        for row in ended
    )


def at_keys(tx: Transaction, keys: Collection[int], scope: Scope) -> list[Evidence]:
    """Return passages that speak against a claim by having changed its evidence."""
    entries = passages.entries(tx, keys, filters.where(scope, any_time=True))
    current = passages.owners(tx, filters.where(scope), list(keys))
    return [
        Evidence(entry, Stance.EXCLUDES, entry.text, None if entry.key in current else "superseded")
        for entry in entries
    ]
