"""What "it", "she", "the company" or a first name stands for, later in the same text."""

from dataclasses import replace

from memex.graph.assertions import USER
from memex.graph.rules import lexicon
from memex.graph.rules.nouns import Noun
from memex.text.words import word_set

_THIRD_PERSON = word_set("it he she they its his her their him them")
_BETWEEN_PEOPLE = word_set("manage mentor report supervise hire meet pair help")


class References:
    def __init__(self) -> None:
        self._topic: Noun | None = None
        self._last_object: Noun | None = None
        self._names: list[Noun] = []
        # After "Acme is the owner of Atlas", "the project" could be either.
        self._is_sure = True
        self._two_people = False

    def new_sentence(self) -> None:
        self._last_object = None

    def note(self, subjects: list[Noun], objects: list[Noun], is_main: bool, verb: str) -> None:
        self._two_people |= (
            any(each.owner and each.owner.firm and not each.owner.role for each in objects) and verb != "be"
        )
        self._two_people |= verb in _BETWEEN_PEOPLE and any(each.firm and not each.role for each in objects)
        if is_main and subjects and subjects[0].thing not in (None, USER):
            self._topic, self._is_sure = subjects[0], not any(each.owner for each in objects)
        self._last_object = next((each for each in objects if each.thing), self._last_object)
        self._names += [each for each in (*subjects, *objects) if each.firm and not each.is_date]
        self._names += [each.owner for each in (*subjects, *objects) if each.owner and each.owner.firm]

    def resolve(self, noun: Noun, as_subject: bool = False) -> Noun:
        if noun.owner:
            return replace(noun, owner=self.resolve(noun.owner, as_subject=True))
        if noun.pronoun in ("he", "she") and self._two_people:
            return noun
        if noun.pronoun in _THIRD_PERSON:
            return (self._topic if as_subject else self._last_object) or noun
        word = noun.thing.name if noun.thing else noun.role
        is_short = noun.determiner in lexicon.DEFINITE or (noun.firm and word.istitle())
        if not is_short or not word.isalpha():
            return noun
        for earlier in reversed(self._names):
            words = earlier.thing.name.lower().split() if earlier.thing else []
            if len(words) > 1 and word.lower() in (words[0] if noun.firm else "", words[-1]):
                return earlier
        return self._topic if as_subject and self._topic and not noun.thing and self._is_sure else noun

    def with_owner(self, noun: Noun) -> Noun:
        """In "Billing uses Redis. The timeout is 30 s", the timeout is Billing's."""
        if (
            noun.role
            and noun.determiner == "the"
            and not noun.owner
            and not noun.firm
            and self._topic
            and self._is_sure
        ):
            return replace(noun, owner=self._topic, thing=None)
        return (
            replace(noun, thing=None)
            if self._names and not noun.firm and noun.role and not noun.owner
            else self.resolve(noun, as_subject=True)
        )
