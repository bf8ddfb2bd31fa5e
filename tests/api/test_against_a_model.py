"""Random histories of a real knowledge base, compared with a simple model after every step."""

import itertools
import re
import tempfile
import zlib
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import memex
from memex.domain import times
from tests.api.model import NEVER, Model, Record
from tests.helpers import on_postgres
from tests.postgres import inspecting

TRUSTS = st.sampled_from(["agent", "user"])
# A record is named by a number, so that every draw is good for whatever records there are.
PICKS = st.integers(0, 11)
TOOL = re.compile(r"Tool\d+")


def by_words(texts, *, query):
    """An embedder that costs nothing, so that the vector index takes part in every step."""
    places = [{zlib.crc32(word.encode()) % 64 for word in re.findall(r"\w+", text)} for text in texts]
    return [[float(place in own) for place in range(64)] for own in places]


def with_records(method):
    return precondition(lambda self: self.model.records)(method)


class History(RuleBasedStateMachine):
    now = times.now()

    def __init__(self):
        super().__init__()
        self.held, self.numbers = ExitStack(), itertools.count(100)
        self.folder = self.db = self.held.enter_context(tempfile.TemporaryDirectory())
        if url := on_postgres():
            self.db = self.held.enter_context(inspecting.new_database(url))
        self.mx = memex.open(self.db)
        self.kb, self.model, self.moments, self.earlier_export = self.new_kb(), Model(), [], None

    def teardown(self):
        self.mx.close()
        self.held.close()

    def new_kb(self):
        return self.mx.create_kb(f"kb{next(self.numbers)}", model="custom/words")

    def new_text(self):
        number = next(self.numbers)
        return f"{('Harbor', 'Lantern')[number % 2]} uses Tool{number}"

    def pick(self, number):
        return self.model.records[-1 - number % len(self.model.records)]

    def add(self, uri, kind, trust, text, **details):
        assert uri not in [each.uri for each in self.model.records]
        self.model.records.append(Record(uri, kind, trust, [(self.now, text)], **details))

    def export(self):
        return self.kb.export(Path(self.folder, f"{next(self.numbers)}.jsonl")).path

    @rule(trust=TRUSTS, days=st.sampled_from([None, None, 2]), twice=st.booleans())
    def store(self, trust, days, twice):
        text, expires = self.new_text(), self.now + days * times.DAY if days else NEVER
        for each in (text, f"{text}.")[: 1 + twice]:
            stored = self.kb.store(each, trust=trust, ttl=days and f"{days}d")
            self.add(stored.uri, "episode", trust, each, expires=expires)

    @with_records
    @rule(number=PICKS)
    def store_again(self, number):
        text = self.pick(number).text
        if same := [each for each in self.model.records if each.text == text and each.kind == "episode"]:
            record, stored = same[-1], self.kb.store(text)
            if record.forgotten or record.ended != NEVER:
                return self.add(stored.uri, "episode", "user", text)
            assert (stored.uri, stored.unchanged) == (record.uri, True)
            record.trust, record.expires = "user", NEVER
            self.model.revive(record)
        return None

    @rule(trust=TRUSTS)
    def ingest(self, trust):
        text = self.new_text()
        self.add(self.kb.ingest(text, uri=text, trust=trust).uri, "doc", trust, text)

    @rule(trust=TRUSTS, number=st.none() | PICKS)
    def remember(self, trust, number):
        cited = self.pick(number) if number is not None and self.model.records else None
        if cited and (cited.kind == "fact" or cited.forgotten):
            cited = None
        text = self.new_text()
        remembered = self.kb.remember(text, evidence=cited and cited.uri, trust=trust)
        self.add(remembered.uri, "fact", trust, text, evidence=cited)
        if cited and not cited.survivor:
            self.model.revive(cited)

    @with_records
    @rule(number=PICKS, trust=TRUSTS)
    def revise(self, number, trust):
        record, text = self.pick(number), self.new_text()
        if record.kind == "fact" or record.forgotten or not record.yields_to(trust):
            with pytest.raises((memex.InvalidInputError, memex.NotAllowedError)):
                self.kb.update(record.uri, text, trust=trust)
        else:
            self.kb.update(record.uri, text, trust=trust)
            self.model.revise(record, self.now, text, trust)

    @with_records
    @rule(number=PICKS, trust=TRUSTS)
    def supersede(self, number, trust):
        record, text = self.pick(number), self.new_text()
        if record.forgotten or record.ended != NEVER:
            with pytest.raises(memex.InvalidInputError):
                self.kb.remember(text, supersedes=record.uri, trust=trust)
            return
        remembered = self.kb.remember(text, supersedes=record.uri, trust=trust)
        assert (remembered.superseded if record.yields_to(trust) else remembered.conflict) == record.uri
        self.add(remembered.uri, "fact", trust, text)
        if record.yields_to(trust):
            self.model.supersede(record, self.now, trust)

    @with_records
    @rule(number=PICKS)
    def restore(self, number):
        record = self.pick(number)
        if record.forgotten or not (record.archived or record.ended != NEVER):
            with pytest.raises(memex.InvalidInputError):
                self.kb.restore(record.uri)
            return
        self.kb.restore(record.uri)
        if record.archived:
            self.model.revive(record)
            record.expires = NEVER if record.expires <= self.now else record.expires
        else:
            record.ended, self.earlier_export = NEVER, None

    @with_records
    @rule(number=PICKS, trust=TRUSTS, erase=st.booleans())
    def forget(self, number, trust, erase):
        record = self.pick(number)
        if not record.yields_to(trust) or (erase and trust == "agent"):
            with pytest.raises(memex.NotAllowedError):
                self.kb.forget(record.uri, redact=erase, trust=trust)
        else:
            report = self.kb.forget(record.uri, redact=erase, trust=trust)
            assert {report.uri, *report.also} == {
                each.uri for each in self.model.forget(record, trust, erase)
            }

    @with_records
    @rule(number=PICKS)
    def delete(self, number):
        self.kb.delete(self.pick(number).uri)
        self.model.delete(self.model.forget(self.pick(number), "user", erase=True))

    @with_records
    @rule()
    def consolidate(self):
        """Which memories are alike enough is not modelled, only that no others merge."""
        for pair in self.kb.upkeep.consolidate().pairs:
            merged, survivor = self.model.at(pair.merged), self.model.at(pair.survivor)
            assert TOOL.findall(merged.text) == TOOL.findall(survivor.text)
            assert {merged.uri, survivor.uri} <= self.model.shown(self.now).keys()
            self.model.merge(merged, survivor)

    @rule()
    def merge_or_part_the_projects(self):
        projects = [each.name for each in self.kb.graph.entities(limit=1000) if not TOOL.match(each.name)]
        if len(projects) == 2:
            self.kb.graph.merge("Lantern", "Harbor")
        elif projects and "Lantern" in self.kb.graph.entity(projects[0]).aliases:
            self.kb.graph.unmerge("Lantern")

    @with_records
    @rule(days=st.sampled_from([0, 3, 3000]), delete=st.booleans())
    def wait_and_prune(self, days, delete):
        """Strength is not modelled, only what prune must never take."""
        History.now += days * times.DAY
        self.kb.upkeep.decay()
        report = self.kb.upkeep.prune(delete=delete)
        for change in report.archived:
            if change.type not in ("relation", "entity"):
                record = self.model.at(change.uri)
                assert record.expires <= self.now or (record.trust == "agent" and record.kind != "doc")
                record.archived = True
        going = [each for each in self.model.records if each.archived and not exists(self.kb, each.uri)]
        assert len(going) == report.deleted
        self.model.delete(going)

    @rule()
    def reopen(self):
        self.mx.close()
        self.mx = memex.open(self.db)
        self.kb = self.mx.kb(self.kb.id)
        assert {check.state for check in self.kb.doctor()} == {"ok"}

    @with_records
    @rule()
    def move_to_a_new_knowledge_base(self):
        self.earlier_export, self.kb = self.export(), self.new_kb()
        self.kb.import_records(self.earlier_export)
        assert Path(self.export()).read_bytes() == Path(self.earlier_export).read_bytes()

    @precondition(lambda self: self.earlier_export)
    @rule()
    def exchange_with_a_machine_that_is_behind(self):
        behind = self.new_kb()
        for file in (self.earlier_export, self.export()):
            behind.import_records(file)
        current = {each.uri: each.text_at(self.now) for each in self.model.records}
        assert listed(behind).items() <= current.items()
        assert {each.uri for each in self.model.records} == {uri for uri in current if exists(behind, uri)}
        assert {check.state for check in behind.doctor()} == {"ok"}
        report = self.kb.import_records(self.earlier_export)
        assert (report.added, report.revised) == (0, 0)

    @invariant()
    def agrees_with_the_model(self):
        self.moments.append(self.now)
        self.check_addresses()
        self.check_view(self.now)
        past = self.moments[len(self.moments) * 7 // 11]
        self.check_view(past, as_of=times.to_datetime(past))
        History.now += 60 * times.SECOND

    def check_addresses(self):
        for record in self.model.records:
            texts = [each.content for each in self.kb.history(record.uri).revisions]
            assert texts == ["" if record.erased else text for _, text in record.texts if text]
            about = self.kb.describe(record.uri)
            assert (about.trust, bool(about.forgotten)) == (record.trust, record.forgotten)
        assert not [each.uri for each in self.model.deleted if exists(self.kb, each.uri)]

    def check_view(self, moment, **when):
        shown = self.model.shown(moment)
        assert listed(self.kb, **when) == shown
        held = set(TOOL.findall(" ".join(each.text_at(moment) or "" for each in self.model.records)))
        related = " ".join(each.summary for each in self.kb.graph.relations(limit=1000, **when))
        assert set(TOOL.findall(related)) <= held
        for hit in self.kb.search("Harbor Lantern uses", limit=1000, **when).results:
            assert set(TOOL.findall(hit.content)) <= held
            assert hit.type == "relation" or shown.get(hit.uri) == hit.content
        for record in [*self.model.records, *self.model.deleted][len(self.moments) % 4 :: 4]:
            text = record.text_at(moment) or record.text
            for mode, query in (("keyword", TOOL.search(text)[0]), ("semantic", text)):
                hits = self.kb.search(query, mode=mode, limit=1000, **when).results
                assert {hit.uri for hit in hits if hit.type != "relation"} <= shown.keys()
                assert record.uri not in shown or query.rstrip(".") in " ".join(hit.content for hit in hits)


def exists(kb, uri):
    try:
        return bool(kb.describe(uri))
    except memex.NotFoundError:
        return False


def listed(kb, **when):
    facts = {
        each.uri: each.statement for each in kb.facts(limit=1000, **when) if kb.history(each.uri).revisions
    }
    return facts | {each.uri: each.preview for each in kb.ls(limit=1000, **when)}


def test_any_history_agrees_with_the_model(monkeypatch):
    memex.register_embedder("words", by_words)
    monkeypatch.setattr(times, "now", lambda: History.now)
    runs = settings(max_examples=settings().max_examples // 20, stateful_step_count=30)
    run_state_machine_as_test(History, settings=runs)
