"""Parses phrases into clauses: each verb of a sentence with its subjects and complements."""

from dataclasses import dataclass, field

from memex.language import lexicon
from memex.language.phrases import Noun, Phrase, Verb
from memex.language.tagger import Token
from memex.text.words import word_set

_PARTICLES = word_set("up out down over off")


@dataclass(eq=False)
class Clause:
    """A verb with its subjects and complements.

    Each complement is a preposition, empty for the direct object, with the nouns that follow it.
    """

    subjects: list[Noun]
    verb: Verb
    complements: list[tuple[str, list[Noun]]] = field(default_factory=list)
    # The first clause of the sentence that is not subordinate.
    is_main: bool = False
    # It has no verb of its own, as in an apposition.
    is_implied: bool = False

    def after(self, *prepositions: str) -> list[Noun]:
        """Return the nouns after the first of these prepositions in the clause. "" is the direct object."""
        return next((nouns for preposition, nouns in self.complements if preposition in prepositions), [])


def parse(phrases: list[Phrase]) -> list[Clause]:
    """Return the clauses of one sentence, in order."""
    return _Parser(phrases).run()


def _tag(phrase: Phrase | None) -> str:
    if isinstance(phrase, Token):
        return phrase.tag
    return "NOUN" if isinstance(phrase, Noun) else "VERB" if phrase else "end"


class _Parser:
    """Reads phrases from left to right, attaching each to the open clause or starting a new one."""

    def __init__(self, phrases: list[Phrase]) -> None:
        self._phrases, self._position = phrases, 0
        self._clauses: list[Clause] = []
        self._subjects: list[Noun] = []
        # The clause that takes complements now, and the latest one whose subject is `_subjects`.
        self._open: Clause | None = None
        self._main: Clause | None = None
        # What a "which" or a participle would refer to.
        self._nearest: list[Noun] = []
        # The tag and the word of the last connective, such as a comma, "and" or "which".
        self._link = self._link_word = ""

    def run(self) -> list[Clause]:
        while phrase := self._peek():
            if isinstance(phrase, Verb):
                self._take_verb(phrase)
            elif isinstance(phrase, Noun):
                self._take_nouns("")
            elif phrase.tag == "prep":
                self._take_preposition(phrase)
            else:
                self._take_link(phrase)
        return self._clauses

    def _peek(self, ahead: int = 0) -> Phrase | None:
        return self._phrases[self._position + ahead] if self._position + ahead < len(self._phrases) else None

    def _take_link(self, token: Token) -> None:
        """Consume a connective, an adverb or a punctuation mark, closing the open clause if it ends there."""
        self._position += 1
        if token.tag == "adverb":
            if self._open:
                self._open.verb.adverbs.add(token.word)
            return
        if token.tag == "not" and _tag(self._peek()) == "NOUN":  # "uses SQLite, not Postgres"
            self._position += 1
        elif token.tag == ")" and self._open is not self._main:
            self._open, self._nearest = self._main, self._nearest if self._main else self._subjects
        elif token.word == "or" and self._open and self._open.complements:  # Either one may be false.
            self._open.complements.pop()
            self._open = None
        elif token.tag == "break":
            self._open = None
            if token.word in (":", ";") and not self._main:  # A label, as in "Note: ...".
                self._subjects = []
        self._link, self._link_word = token.tag, token.word

    def _take_preposition(self, token: Token) -> None:
        """Consume one or more prepositions, and the nouns that they govern."""
        words = [token.word]
        self._position += 1
        while isinstance(following := self._peek(), Token) and following.tag == "prep":
            words.append(following.word)
            self._position += 1
        if _tag(self._peek()) != "NOUN":
            self._link = "prep"
        elif words[-1] in ("since", "after", "before", "until", "as") and self._opens_a_clause(0):
            self._link = "break"
        else:
            if self._open and len(words) > 1 and words[0] in _PARTICLES and words[1] != "of":
                self._open.complements.append((words.pop(0), []))
            self._take_nouns(" ".join(words))

    def _opens_a_clause(self, ahead: int) -> bool:
        """True if the noun so far ahead is followed by a verb of its own."""
        following = self._peek(ahead + 1)
        return (
            self._main is not None
            and isinstance(following, Verb)
            and following.finite
            and not following.unreal
        )

    def _take_nouns(self, preposition: str) -> None:
        """Consume a list of nouns, as a new subject, an apposition or a complement of the open clause."""
        link, self._link = self._link, ""
        if (
            not preposition
            and link in ("and", "break", ",", "relative")
            and self._main
            and self._is_a_new_subject()
        ):
            self._subjects, self._open, self._main = [], None, None
        if (
            not preposition
            and link == ","
            and not self._main
            and self._is_a_new_subject()
            and not any(subject.is_name for subject in self._subjects)
        ):
            self._open, self._nearest = None, []  # After an opening phrase such as "Based in Ghent,".
        if link == "relative" and self._nearest and not self._main and self._is_a_new_subject():
            self._take_object_relative()
            return
        first = self._peek()
        if (
            not preposition
            and link in (",", "(")
            and isinstance(first, Noun)
            and len(self._nearest) == 1
            and self._take_apposition(first)
        ):
            return
        nouns = self._take_list(in_subject=not self._subjects and not self._open and not preposition)
        if preposition in ("at", "in") and self._opens_an_address():
            nouns = []
        if self._open and (preposition or not link):
            self._open.complements.append((preposition, nouns))
        elif not preposition and not self._main:
            self._subjects, self._open = nouns, None
        elif preposition and not self._main and self._subjects and len(self._subjects) == 1:
            self._qualify_subject(preposition, nouns)
            return
        self._nearest = nouns

    def _take_object_relative(self) -> None:
        """Consume a clause such as "which Wren owns", whose object is the noun before it."""
        subjects, verb = self._take_list(in_subject=True), self._peek()
        if isinstance(verb, Verb):
            self._position += 1
            self._open = Clause(subjects, verb, [("", self._nearest[-1:])])
            self._clauses.append(self._open)

    def _opens_an_address(self) -> bool:
        """True if three more names follow with only commas between. No one of them is the place."""
        commas, parts = (self._phrases[self._position + offset : self._position + 6 : 2] for offset in (0, 1))
        return [_tag(comma) for comma in commas] == [","] * 3 and [_tag(part) for part in parts] == [
            "NOUN"
        ] * 3

    def _qualify_subject(self, preposition: str, nouns: list[Noun]) -> None:
        """Attach a prepositional phrase to the subject.

        In "Acme in Ghent", Ghent is its place. In "the timeout for Billing", Billing is its owner.
        """
        [subject] = self._subjects
        if subject.role and not subject.is_name and preposition in ("in", "for", "at", "on"):
            subject.owner, subject.thing = subject.owner or nouns[0], None
        elif subject.role and subject.determiner == "the" and preposition == "for":
            subject.owner = subject.owner or nouns[0]
        elif preposition == "in" and not subject.role and _tag(self._peek()) == "VERB":
            self._add_implied_clause(self._subjects, "be", "in", nouns)
            self._open = None

    def _is_a_new_subject(self) -> bool:
        """True if the next nouns are followed by a finite verb."""
        ahead = 0
        while _tag(self._peek(ahead + 1)) == "and" and _tag(self._peek(ahead + 2)) == "NOUN":
            ahead += 2
        following = self._peek(ahead + 1)
        return (
            isinstance(following, Verb)
            and following.finite
            and not self._is_a_participle(following, ahead + 2)
        )

    def _take_apposition(self, noun: Noun) -> bool:
        """Consume a noun that describes the one before it, and return whether it did.

        That is "our staff engineer" in "Ingrid, our staff engineer,", or the larger place in "Ghent,
        Belgium".
        """
        [described] = self._nearest
        closes = _tag(self._peek(1)) in (",", ")", "end")
        if (
            noun.role
            and noun.determiner
            and not (noun.is_name and not closes)
            and described.is_name
            and not self._is_a_list()
        ):
            self._position += 1
            self._add_implied_clause([described], "be", "", [noun])
            return True
        if described.owner and lexicon.TYPE_OF_NOUN.get(described.head) != "person":
            described = described.owner  # "the mayor of Ghent, Ada Otter," but "north of Ghent, Belgium,"
        if noun.is_name and described.role and not described.thing and (closes or self._main):
            self._position += 1
            self._nearest[0] = noun
            if described.owner:
                self._add_implied_clause([described], "be", "", [noun])
                self._open = self._main
            return True
        is_a_place = described.is_name or (described.owner is not None and described.owner.is_name)
        if (
            noun.is_name
            and is_a_place
            and not self._is_a_list()
            and (self._clauses or closes or self._subjects)
        ):
            self._position += 1
            return True
        return False

    def _is_a_list(self) -> bool:
        ahead = 1
        while _tag(self._peek(ahead)) == "," and _tag(self._peek(ahead + 1)) == "NOUN":
            ahead += 2
        ahead += _tag(self._peek(ahead)) == ","
        return (
            _tag(self._peek(ahead)) == "and"
            and _tag(self._peek(ahead + 1)) == "NOUN"
            and not self._opens_a_clause(ahead + 1)
        )

    def _take_list(self, in_subject: bool) -> list[Noun]:
        """Consume and return a noun, or several joined by commas and a final "and"."""
        end = ahead = 0
        while True:
            gap = 1 + (_tag(self._peek(ahead + 1)) == "," and _tag(self._peek(ahead + 2)) == "and")
            separator, following = _tag(self._peek(ahead + gap)), self._peek(ahead + gap + 2)
            if separator not in (",", "and") or _tag(self._peek(ahead + gap + 1)) != "NOUN":
                break
            is_subject = isinstance(following, Verb) and following.finite and not following.unreal
            if (
                not in_subject
                and is_subject
                and not (isinstance(following, Verb) and self._is_a_participle(following, ahead + gap + 3))
            ):
                break
            ahead += gap + 1
            if separator == "and":
                end = ahead
        nouns = [
            phrase
            for phrase in self._phrases[self._position : self._position + end + 1]
            if isinstance(phrase, Noun)
        ]
        self._position += end + 1
        return nouns

    def _is_a_participle(self, verb: Verb, next_ahead: int) -> bool:
        """True in "a startup based in Porto" and "Atlas, led by Dana,"; not in "Dana moved to Porto"."""
        following = self._peek(next_ahead)
        form = lexicon.VERBS.get(verb.word, lexicon.VerbForm("", "ed")).form
        if not verb.bare or form != "ed" or not isinstance(following, Token) or following.tag != "prep":
            return False
        return following.word == "by" or verb.lemma not in lexicon.INTRANSITIVE

    def _take_verb(self, verb: Verb) -> None:
        """Consume a verb, find its subjects, and open its clause."""
        link, self._link = self._link, ""
        if self._is_a_participle(verb, 1) and (
            link or self._main or not self._subjects or self._has_a_later_verb()
        ):
            verb.finite, verb.passive, verb.past = False, True, False
        self._position += 1
        if (
            not link
            and not self._main
            and verb.bare
            and verb.word.endswith("ed")
            and _tag(self._peek()) == "NOUN"
            and self._is_a_new_subject()
        ):
            self._subjects = []  # "The Ghent based Acme uses ..."
            return
        joined = self._open if link == "and" and self._open and not self._open.complements else None
        if link == "and" and self._open and verb.bare and not verb.finite and self._open.verb.negated:
            verb.negated = True
        if link == "and" and self._open and verb.bare and self._open.verb.unreal and verb.word == verb.lemma:
            verb.unreal = True
        if link == "relative" and self._link_word == "who" and self._open and self._open.verb.lemma == "be":
            subjects = self._open.subjects
        elif link == "relative" or (not verb.finite and link not in ("and", "break")):
            subjects = self._antecedent(loosely=link in (",", "prep") and not verb.finite)
        elif link == "and" and self._open and self._open is not self._main:
            # "A uses B, which calls C and needs D" does not say who needs D.
            if not self._main or not (verb.finite or self._open.verb.finite):
                subjects = self._open.subjects
            else:
                subjects = [] if self._open.verb.finite else self._subjects
        else:
            subjects = self._subjects
        self._open = Clause(subjects, verb)
        if joined:  # "owns and maintains Billing"
            joined.complements = self._open.complements
        if (
            subjects is self._subjects
            and verb.finite
            and link != "relative"
            and (link != "and" or self._main)
        ):
            self._main = self._open
            self._open.is_main = not any(clause.is_main for clause in self._clauses)
        self._clauses.append(self._open)
        if not self._subjects and not verb.finite:  # "Based in Ghent, Acme ..." learns its subject later.
            self._open.subjects = self._subject_after_comma()

    def _has_a_later_verb(self) -> bool:
        later = self._phrases[self._position + 1 :]
        return any(
            isinstance(phrase, Verb) and phrase.finite and _tag(later[index - 1]) in ("NOUN", ",")
            for index, phrase in enumerate(later)
            if index
        )

    def _subject_after_comma(self) -> list[Noun]:
        rest = self._phrases[self._position :]
        for comma, noun, verb in zip(rest, rest[1:], rest[2:], strict=False):
            if _tag(comma) == "," and isinstance(noun, Noun) and isinstance(verb, Verb):
                return [noun]
        return []

    def _antecedent(self, loosely: bool) -> list[Noun]:
        """Return what "which" or a participle refers to. A description stands for the thing described."""
        clause = self._open
        if not clause or not self._nearest:
            return self._subjects
        nearest = self._nearest[-1]
        if nearest.owner and nearest.owner.is_name:
            if nearest.determiner in lexicon.INDEFINITE:
                return []
            nearest = nearest.owner
        is_description = clause.verb.lemma == "be" and not nearest.is_name
        if is_description or nearest.is_date or nearest.is_value or (loosely and not clause.verb.finite):
            return clause.subjects
        # After a second complement, or a comma and a participle, it could as well be something earlier.
        return (
            []
            if len(clause.complements) > 1 + (clause.verb.lemma == "be") or (loosely and clause.verb.passive)
            else [nearest]
        )

    def _add_implied_clause(
        self, subjects: list[Noun], lemma: str, preposition: str, nouns: list[Noun]
    ) -> None:
        """Open a clause whose verb the sentence leaves out."""
        self._open = Clause(
            subjects, Verb(lemma, lemma, 0, finite=False), [(preposition, nouns)], is_implied=True
        )
        self._clauses.append(self._open)
        self._nearest = nouns
