"""What an extractor makes of a text, before any name is resolved."""

from dataclasses import dataclass, field
from typing import NamedTuple

from memex.storage.claims import Mode


class Thing(NamedTuple):
    """`stated` says that the text gives the type, where otherwise it is a guess from the verb."""

    name: str
    type: str = "concept"
    stated: bool = False
    description: str | None = None


USER = Thing("user", "person", stated=True)


class Assertion(NamedTuple):
    """`at` is when it became so, if the text says. A higher `turn` overrules a lower in the same text.

    `if_a_person` is the predicate in its stead, should the object turn out to be a person.
    """

    subject: Thing
    predicate: str
    object: Thing
    mode: Mode = "add"
    at: int | None = None
    extractor: str = "rules"
    turn: int = 0
    if_a_person: str | None = None

    def about_a(self, object_type: str) -> "Assertion":
        return (
            self._replace(predicate=self.if_a_person)
            if self.if_a_person and object_type == "person"
            else self
        )


@dataclass
class Findings:
    """`uncovered` holds the sentences that say something which no assertion captures."""

    things: list[Thing] = field(default_factory=list)
    assertions: list[Assertion] = field(default_factory=list)
    uncovered: list[str] = field(default_factory=list)
