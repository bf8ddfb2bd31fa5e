"""What an extractor finds in a text, before any name is resolved to an entity."""

from dataclasses import dataclass, field
from typing import NamedTuple

from memex.storage.claims import Mode


class Thing(NamedTuple):
    """A name in a text. `stated` is true if the text gives its type, and false if the verb suggested it."""

    name: str
    type: str = "concept"
    stated: bool = False
    description: str | None = None


USER = Thing("user", "person", stated=True)


class Assertion(NamedTuple):
    """A relation that a text states or denies.

    `at` is when it became true, if the text says. Within one text, a higher `turn` overrules a lower.
    `if_a_person` is the predicate to use instead if the object turns out to be a person.
    """

    subject: Thing
    predicate: str
    object: Thing
    mode: Mode = "add"
    at: int | None = None
    extractor: str = "rules"
    turn: int = 0
    if_a_person: str | None = None

    def for_object_type(self, object_type: str) -> "Assertion":
        """Return the assertion with the predicate that fits an object of this type."""
        return (
            self._replace(predicate=self.if_a_person)
            if self.if_a_person and object_type == "person"
            else self
        )


@dataclass
class Findings:
    """All that was found in a text. `uncovered` has the sentences that no assertion captures in full."""

    things: list[Thing] = field(default_factory=list)
    assertions: list[Assertion] = field(default_factory=list)
    uncovered: list[str] = field(default_factory=list)
