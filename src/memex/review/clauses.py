"""Statements as clauses in one word order, so that two ways of saying a thing line up.

Unlike the graph's parser, this gives every clause a shape, whether or not it knows the verb or the names.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby, pairwise

from memex.graph.rules import changes, lexicon
from memex.graph.rules.sentences import asserted_part, sentences
from memex.review.tokens import BE, Token, plain, tokens_of
from memex.text.words import STOP_WORDS, word_set

_LONGEST_SENTENCE = 1000
_JOINS = word_set("and but while whereas because so although though ; ,")
_RELATIVES = word_set("that which who where whom when")
_NEGATIONS = word_set("not never")
_ALSO, _CHANGED = word_set("also too additionally"), word_set("now nowadays")
_FILLERS = word_set("currently still actually really indeed anymore , ;") | _ALSO | _CHANGED | lexicon.DO
_FINITE_BE = word_set("is are was were am")
_PLURAL_SUBJECTS = word_set("i we you they")
_ENDED = re.compile(r"\bno longer\b|(?<!\bis )(?<!\bare )(?<!\bwas )(?<!\bwere )(?<!\bbe )\bused to\b")
_REJECTED = re.compile(r",? \b(?:instead of|rather than)\b|,(?: and| but)? not\b")
_OF = plain("of")


@dataclass(frozen=True, kw_only=True)
class Clause:
    """Without a verb, all its words are in `rest`. A `hedged` clause is a plan, a doubt or a condition.

    One that `needs_context` says "the runway" after another has named an airport.
    """

    sentence: str
    subject: tuple[Token, ...]
    verb: Token | None
    rest: tuple[Token, ...]
    negated: bool = False
    hedged: bool = False
    also: bool = False
    changed: bool = False
    needs_context: bool = False

    @property
    def tokens(self) -> tuple[Token, ...]:
        return (*self.subject, *filter(None, [self.verb]), *self.rest)

    @property
    def topic(self) -> tuple[str, ...]:
        """What any clause that could give this one's slot another value begins with."""
        return tuple(token.term for token in (*self.subject, self.verb) if token)

    @property
    def is_copular(self) -> bool:
        return self.verb is not None and self.verb.term == BE

    @property
    def is_passive(self) -> bool:
        return self.is_copular and bool(self.rest) and is_past_form(self.rest[0])

    @property
    def is_past(self) -> bool:
        return self.verb is not None and (self.verb.word in ("was", "were", "had") or is_past_form(self.verb))

    def in_the_passive(self) -> "Clause":
        """From "Ada wrote Heron" to "Heron was written by Ada"."""
        if self.is_copular or not self.verb or not self.rest or self.rest[0].among(lexicon.PREPOSITIONS):
            return self
        participle = self.verb._replace(word=_participle(self.verb.word))
        be = plain("was" if self.is_past else "is")
        return replace(self, subject=self.rest, verb=be, rest=(participle, plain("by"), *self.subject))


@lru_cache(maxsize=2048)
def clauses_of(text: str, speaker: str | None = None) -> tuple[Clause, ...]:
    """Questions give none. In a message, "I" is the speaker."""
    found: list[Clause] = []
    for sentence in sentences(text):
        if sentence.endswith("?") or len(sentence) > _LONGEST_SENTENCE:
            continue
        said = _ENDED.sub("not", _in_third_person(sentence, speaker) if speaker else sentence)
        # Only what is in lower case can hedge: "If" and "Tomorrow" also open the titles of songs.
        asserted = asserted_part(said) if _is_hedged(said) else said
        kept, *rejected = _REJECTED.split(asserted or said, maxsplit=1)
        own = [_clause(sentence, part, hedged=not asserted) for part in _split(tokens_of(kept)) if part]
        found += own
        if own and rejected and not own[-1].negated and (other := tokens_of(rejected[0])):
            found.append(replace(own[-1], negated=True, rest=_in_place_of(own[-1].rest, other)))
    return tuple(_with_new_states(_in_context([clause for clause in found if clause.tokens])))


def _with_new_states(clauses: Iterator[Clause]) -> Iterator[Clause]:
    """A sentence that changes a value also says what the value now is."""
    for sentence, (first, *others) in groupby(clauses, key=lambda clause: clause.sentence):
        yield from (first, *others)
        state = None if first.hedged else changes.new_state(sentence)
        for wording in state.wordings if state else ():
            stated = _clause(sentence, _split(tokens_of(wording))[0], hedged=False)
            yield replace(stated, needs_context=first.needs_context)


def _in_context(clauses: list[Clause]) -> Iterator[Clause]:
    has_named = False
    for clause in clauses:
        is_common = bool(clause.subject and clause.subject[0].article) and not any(
            each.named for each in clause.subject
        )
        yield replace(clause, needs_context=True) if has_named and is_common else clause
        has_named |= (
            bool(clause.subject) and not clause.subject[0].article and not clause.subject[0].among(STOP_WORDS)
        )
        has_named |= any(each.named and not each.is_number for each in clause.tokens)


def is_past_form(token: Token) -> bool:
    known = lexicon.VERBS.get(token.word)
    is_past = known.form not in ("s", "base", "ing") if known else token.word.endswith("ed")
    return not token.named and not token.article and (is_past or token.word == "born")


def _participle(word: str) -> str:
    known = lexicon.VERBS.get(word)
    return word if not known or known.form not in ("s", "base") else known.lemma.removesuffix("e") + "ed"


def _is_hedged(sentence: str) -> bool:
    first, *others = sentence.split() or [""]
    opens_a_name = bool(others) and others[0][:1].isupper() and "," not in sentence
    opens_a_name &= first.lower() not in ("maybe", "perhaps", "probably", "apparently", "hopefully")
    bare = " ".join(
        [
            "X" if opens_a_name else first,
            *("X" if word[:1].isupper() and word != "I" else word for word in others),
        ]
    )
    return asserted_part(bare) != bare


def _in_third_person(sentence: str, speaker: str) -> str:
    return re.sub(r"\b(I|[Mm]y)\b", lambda found: speaker + "'s" * (found[1] != "I"), sentence)


def _split(tokens: list[Token]) -> list[list[Token]]:
    """At each joining word with a verb on both sides. A clause that opens with its verb keeps the subject."""
    parts, start = list[list[Token]](), 0
    for place, token in enumerate(tokens):
        left, right = tokens[start:place], tokens[place + 1 :]
        if not token.among(_JOINS) or not right or right[0].among(_JOINS | _RELATIVES):
            continue
        own = next((right[:end] for end, each in enumerate(right) if each.among(_JOINS)), right)
        if not any(map(_is_surely_a_verb, own)) or not any(map(_is_surely_a_verb, left)):
            continue
        if any(each.among(_RELATIVES) for each in left) and token.word == ",":
            continue
        parts.append([each for each in left if each is not left[-1] or not each.among(_JOINS)])
        start = place + 1
    parts.append(tokens[start:])
    for place in range(1, len(parts)):
        before, part = parts[place - 1], parts[place]
        opening = next((each for each in part if not each.among(_FILLERS | _NEGATIONS)), part[0])
        if (_is_surely_a_verb(opening) or part[0].among(lexicon.DO)) and (verb := _verb_in(before)):
            subject = [each for each in before[:verb] if not each.among(_NEGATIONS)]
            parts[place] = [*subject, *part]
    return parts


def _is_surely_a_verb(token: Token) -> bool:
    is_finite = token.word in _FINITE_BE or token.word in lexicon.THIRD_PERSON_FORMS or token.word == "has"
    return not token.named and not token.article and (is_finite or token.word in lexicon.DO)


def _verb_in(tokens: list[Token]) -> int | None:
    copulas = [place for place, token in enumerate(tokens) if place and token.among(_FINITE_BE)]
    if copulas:
        has_a_relative = any(token.among(_RELATIVES) for token in tokens[: copulas[0]])
        return copulas[-1] if has_a_relative else copulas[0]
    candidates = [
        (place, token, tokens[place - 1])
        for place, token in enumerate(tokens)
        if place
        and not token.named
        and not token.article
        and not tokens[place - 1].among(lexicon.PREPOSITIONS)
    ]
    for place, token, before in candidates:
        follows_a_helper = before.among(_NEGATIONS | lexicon.DO) or before.word in _PLURAL_SUBJECTS
        if token.among(_FILLERS | _NEGATIONS) or token.word == "'s" or before.word == "'s":
            continue
        if follows_a_helper or token.word in lexicon.MODALS | lexicon.HAVE or is_past_form(token):
            return place
        if token.word.endswith("s") and not token.word.endswith("ss") and token.word not in STOP_WORDS:
            after = tokens[place + 1 : place + 2]
            is_its_subject = after and not after[0].named and not after[0].article
            known = lexicon.VERBS.get(after[0].word) if is_its_subject else None
            return place + 1 if known and known.form == "base" and token.word not in lexicon.VERBS else place
        if before.word.endswith("s") and token.word in lexicon.VERBS:
            return place
    return next((place for place, token, _ in candidates if token.word == ":"), None)


def _clause(sentence: str, tokens: list[Token], hedged: bool) -> Clause:
    def has(listed: frozenset[str]) -> bool:
        return any(token.among(listed) for token in tokens)

    def content(part: list[Token]) -> tuple[Token, ...]:
        return tuple(each for each in part if not each.among(_FILLERS | _NEGATIONS) and each.word != "no")

    verb = _verb_in(tokens)
    clause = Clause(
        sentence=sentence,
        subject=content(tokens[:verb]) if verb else (),
        verb=tokens[verb] if verb else None,
        rest=content(tokens[verb + 1 :] if verb else tokens),
        negated=has(_NEGATIONS) or any(each.word == "no" and not each.named for each in tokens),
        hedged=hedged,
        also=has(_ALSO),
        changed=has(_CHANGED),
    )
    if any(token.among(lexicon.DO) and token.word == "did" for token in tokens) and clause.verb:
        clause = replace(clause, verb=clause.verb._replace(word=_participle(clause.verb.word)))
    clause = _slot_first(clause)
    return replace(clause, subject=_owner_last(clause.subject))


def _slot_first(clause: Clause) -> Clause:
    """From "Ada is the lead of Heron" to "The lead of Heron is Ada"."""
    if not clause.is_copular or not clause.rest or not clause.subject or clause.subject[0].article:
        return clause
    names_a_slot = (clause.rest[0].article == "the" and not clause.rest[0].named) or (
        _has_an_owner(clause.rest)
        and not clause.is_passive
        and not clause.rest[0].among(lexicon.PREPOSITIONS)
    )
    if names_a_slot and clause.rest[0].article != "a" and not _has_an_owner(clause.subject):
        return replace(clause, subject=clause.rest, rest=clause.subject)
    return clause


def _has_an_owner(tokens: tuple[Token, ...]) -> bool:
    return any(each.word == "'s" and not after.named for each, after in pairwise(tokens))


def _owner_last(subject: tuple[Token, ...]) -> tuple[Token, ...]:
    """From "Heron's lead" to "the lead of Heron"."""
    if not _has_an_owner(subject) or any(token.among(_RELATIVES | {"of"}) for token in subject[:2]):
        return subject
    mark = max(place for place, token in enumerate(subject[:-1]) if token.word == "'s")
    head, *others = subject[mark + 1 :]
    return (head._replace(article="the"), *others, _OF, *subject[:mark])


def _in_place_of(rest: tuple[Token, ...], other: list[Token]) -> tuple[Token, ...]:
    """For "runs on Debian, not Alpine": on Alpine."""
    prepositions = [place for place, token in enumerate(rest) if token.among(lexicon.PREPOSITIONS)]
    if not prepositions or any(token.named for token in rest[: prepositions[0]]):
        return tuple(other)
    return (*rest[: prepositions[0] + (not other[0].among(lexicon.PREPOSITIONS))], *other)
