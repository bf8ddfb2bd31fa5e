"""Resolves "it", "she", "the company" or a first name to something earlier in the same text."""

from dataclasses import replace

from memex.graph.assertions import USER
from memex.graph.rules import lexicon
from memex.graph.rules.nouns import Noun
from memex.text.words import word_set

_THIRD_PERSON = word_set("it he she they its his her their him them")
_BETWEEN_PEOPLE = word_set("manage mentor report supervise hire meet pair help")


class References:
    """Resolves "it", "she", "the company" or a first name to something earlier in the same text."""

    def __init__(self) -> None:
        self._topic: Noun | None = None
        self._last_object: Noun | None = None
        self._names: list[Noun] = []
        # After "Acme is the owner of Atlas", "the project" could be either.
        self._topic_is_clear = True
        self._two_people = False

    def new_sentence(self) -> None:
        self._last_object = None

    def note(self, subjects: list[Noun], objects: list[Noun], is_main: bool, verb: str) -> None:
        """Remember a clause's nouns, for later ones to refer to."""
        self._two_people |= (
            any(noun.owner and noun.owner.is_name and not noun.owner.role for noun in objects)
            and verb != "be"
        )
        self._two_people |= verb in _BETWEEN_PEOPLE and any(
            noun.is_name and not noun.role for noun in objects
        )
        if is_main and subjects and subjects[0].thing not in (None, USER):
            self._topic, self._topic_is_clear = subjects[0], not any(noun.owner for noun in objects)
        self._last_object = next((noun for noun in objects if noun.thing), self._last_object)
        self._names += [noun for noun in (*subjects, *objects) if noun.is_name and not noun.is_date]
        self._names += [noun.owner for noun in (*subjects, *objects) if noun.owner and noun.owner.is_name]

    def resolve(self, noun: Noun, as_subject: bool = False) -> Noun:
        """Return the earlier noun that this one stands for, or the noun itself if that is unclear."""
        if noun.owner:
            return replace(noun, owner=self.resolve(noun.owner, as_subject=True))
        if noun.pronoun in ("he", "she") and self._two_people:
            return noun
        if noun.pronoun in _THIRD_PERSON:
            return (self._topic if as_subject else self._last_object) or noun
        word = noun.thing.name if noun.thing else noun.role
        is_short = noun.determiner in lexicon.DEFINITE or (noun.is_name and word.istitle())
        if not is_short or not word.isalpha():
            return noun
        for earlier in reversed(self._names):
            words = earlier.thing.name.lower().split() if earlier.thing else []
            if len(words) > 1 and word.lower() in (words[0] if noun.is_name else "", words[-1]):
                return earlier
        return self._topic if as_subject and self._topic and not noun.thing and self._topic_is_clear else noun

    def with_owner(self, noun: Noun) -> Noun:
        """Resolve a subject that names an attribute, giving it the topic as its owner.

        In "Billing uses Redis. The timeout is 30 s", the timeout is Billing's.
        """
        if (
            noun.role
            and noun.determiner == "the"
            and not noun.owner
            and not noun.is_name
            and self._topic
            and self._topic_is_clear
        ):
            return replace(noun, owner=self._topic, thing=None)
        return (
            replace(noun, thing=None)
            if self._names and not noun.is_name and noun.role and not noun.owner
            else self.resolve(noun, as_subject=True)
        )
