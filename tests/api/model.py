"""What a knowledge base should show, by the rules of docs/storing.md and docs/upkeep.md alone."""

from dataclasses import dataclass

NEVER = 2**62


@dataclass(eq=False)
class Record:
    uri: str
    kind: str
    trust: str
    texts: list[tuple[int, str]]
    expires: int = NEVER
    ended: int = NEVER
    evidence: "Record | None" = None
    survivor: "Record | None" = None
    archived: bool = False
    forgotten: bool = False
    erased: bool = False

    @property
    def text(self):
        return self.texts[-1][1]

    def text_at(self, moment):
        """Whether or not it is archived."""
        begun = [text for at, text in self.texts if at <= moment]
        return begun[-1] if begun and not self.forgotten and moment < min(self.ended, self.expires) else None

    def yields_to(self, trust):
        return trust == "user" or self.trust == "agent"


class Model:
    def __init__(self):
        self.records: list[Record] = []
        self.deleted: list[Record] = []

    def at(self, uri):
        return next(each for each in self.records if each.uri == uri)

    def shown(self, moment):
        texts = {each.uri: each.text_at(moment) for each in self.records if not each.archived}
        return {uri: text for uri, text in texts.items() if text}

    def duplicates_of(self, record):
        return [each for each in self.records if each.survivor is record]

    def revive(self, *records):
        for record in records:
            record.archived, record.survivor = False, None

    def revise(self, record, now, text, trust):
        record.texts.append((now, text))
        # The text that a fact ended stays ended, but the new one holds.
        if record.ended != NEVER:
            record.texts.insert(-1, (record.ended, None))
        record.ended = NEVER
        record.trust = "user" if trust == "user" else record.trust
        self.revive(record, *self.duplicates_of(record))

    def supersede(self, record, now, trust):
        for each in (record, *self.duplicates_of(record)):
            if each.yields_to(trust):
                each.ended = min(each.ended, now)

    def merge(self, record, survivor):
        for each in (record, *self.duplicates_of(record)):
            each.archived, each.survivor = True, survivor

    def forget(self, record, trust, erase):
        """Returns all that goes with it."""
        same = [record, *self.duplicates_of(record)]
        resting = [each for each in self.records if each.evidence in same]
        going = [each for each in (*same, *resting) if each.yields_to(trust)]
        for each in going:
            each.forgotten, each.erased = True, erase or each.erased
        self.revive(*(twin for each in going for twin in self.duplicates_of(each) if not twin.forgotten))
        return going

    def delete(self, going):
        self.deleted += going
        self.records = [each for each in self.records if each not in going]
