import pytest

import memex
from memex.domain import times
from tests.helpers import files_holding, found


def test_only_exact_copies_are_dropped(plain_kb):
    first, other = plain_kb.store("Build 41 took 90 s"), plain_kb.store("Build 42 took 95 s")
    again = plain_kb.store("Build 41 took 90 s", tags=["ci"])
    assert (again.uri, again.unchanged, other.unchanged) == (first.uri, True, False)
    assert [(source.observations, source.tags) for source in plain_kb.ls()] == [(1, []), (2, ["ci"])]


def test_folder_and_given_time_are_part_of_a_memorys_identity(plain_kb):
    uris = {
        plain_kb.store("Deployed", **how).uri
        for how in ({}, {"folder": "a"}, {"at": "2026-01-01"}, {"at": "2026-01-02"})
    }
    assert len(uris) == 4


def test_text_is_kept_as_given(plain_kb):
    text = "  Two spaces,\r\na tab\t and DB_PASSWORD=plum-7741 \n\n"
    assert plain_kb.read(plain_kb.store(text).uri).content == text


def test_a_second_document_with_the_same_title_never_replaces_the_first(plain_kb):
    first, second = plain_kb.ingest("# Plan\nRent a boat"), plain_kb.ingest("# Plan\nBuy a kite")
    assert first.uri != second.uri
    assert [source.title for source in plain_kb.ls()] == ["Plan", "Plan"]


def test_new_text_for_a_uri_is_a_revision(plain_kb):
    first = plain_kb.ingest("The limit is ten", uri="limits", title="Limits", at="2026-01-01")
    assert plain_kb.ingest("The limit is ten", uri="limits").unchanged
    second = plain_kb.ingest("The limit is fifty", uri="limits", at="2026-02-01")
    assert (second.uri, second.revision) == (first.uri, 2)
    assert found(plain_kb, "limit") == ["The limit is fifty"]
    assert found(plain_kb, "limit", as_of="2026-01-15") == ["The limit is ten"]
    history = plain_kb.history(first.uri)
    assert [plain_kb.read(revision.uri).content for revision in history.revisions] == [
        "The limit is ten",
        "The limit is fifty",
    ]
    assert [(event.action, event.channel) for event in history.events] == [
        ("store", "python"),
        ("revise", "python"),
    ]
    assert plain_kb.read(first.uri).title == "Limits"
    assert plain_kb.ingest("The limit is ten", uri="limits").revision == 3


def test_versions_reach_old_revisions(plain_kb):
    for version, text in [
        ("1", "Call connct()"),
        ("1", "Call connect()"),
        ("2", "Call open()"),
        ("3", "Call open()"),
    ]:
        latest = plain_kb.ingest(text, uri="api", library="net", version=version)
    assert latest.revision == 4
    assert plain_kb.ingest("Call connect()", uri="api", version="1").unchanged
    assert found(plain_kb, "call", version="1", granularity="chunk") == ["Call connect()"]
    assert found(plain_kb, "call", library="net") == ["Call open()"]


def test_an_unchanged_passage_is_not_embedded_again(kb):
    sections = [f"## Part {n}\nThis part is about subject {n}." for n in range(6)]
    assert kb.ingest("\n".join(sections), uri="book", title="Book").chunks == 6
    sections[2] += " It has grown."
    assert kb.ingest("\n".join(sections), uri="book", title="Book", wait=False).pending == 1


def test_updating_a_memory_moves_its_identity(plain_kb):
    uri = plain_kb.store("Lunch is at noon").uri
    assert plain_kb.update(uri, "Lunch is at one").revision == 2
    assert plain_kb.store("Lunch is at one").uri == uri
    assert plain_kb.import_records([{"text": "Lunch is at noon"}]).added == 0
    assert plain_kb.store("Lunch is at noon").uri != uri
    assert plain_kb.read(uri).content == "Lunch is at one"


def test_a_conversation_becomes_messages_and_grows(plain_kb):
    talk = "Otter: Shall we ship?\nHeron: Not yet.\nThe tests are red.\n"
    assert plain_kb.ingest(talk, kind="conversation", uri="standup").chunks == 2
    plain_kb.ingest(talk + "Otter: Fine.", kind="conversation", uri="standup")
    assert [(s.kind, s.speaker, s.thread, s.preview) for s in reversed(plain_kb.ls())] == [
        ("message", "Otter", "standup", "Shall we ship?"),
        ("message", "Heron", "standup", "Not yet. The tests are red."),
        ("message", "Otter", "standup", "Fine."),
    ]


def test_a_memory_expires(plain_kb, monkeypatch):
    plain_kb.store("The door code is temporary", ttl="2h", at="2020-01-01")
    assert found(plain_kb, "door code")
    later = times.now() + times.DAY
    monkeypatch.setattr(times, "now", lambda: later)
    assert (found(plain_kb, "door code"), plain_kb.ls()) == ([], [])
    assert found(plain_kb, "door code", as_of="2020-06-01")
    plain_kb.store("The door code is temporary", at="2020-01-01")
    assert found(plain_kb, "door code")


def test_an_agents_secrets_reach_no_file(kb, data):
    secret = "DB_PASSWORD=plum-7741 ./migrate"
    kb.store(secret, trust="agent", metadata={"command": secret}, tags=[secret])
    kb.ingest(f"# {secret}\nbody", uri="https://ada:plum-7741@example.com/x", context=secret, trust="agent")
    fact = kb.remember(
        f"Run {secret}",
        about=[secret],
        relations=[{"subject": "a", "predicate": "b", "object": secret}],
        trust="agent",
    )
    kb.import_records(
        [{"text": f"deploy <private>plum-7741</private> {secret}", "extra": secret}], trust="agent"
    )
    kb.search(secret)
    kb.forget(fact.uri, reason=secret, trust="agent")
    assert files_holding(data, "plum") == []
    assert "DB_PASSWORD=[REDACTED] ./migrate" in found(kb, "migrate")


def test_an_agent_cannot_change_what_the_user_wrote(plain_kb):
    doc = plain_kb.ingest("Always review", uri="rules")
    memory = plain_kb.store("Keep this")
    for attempt in (
        lambda: plain_kb.ingest("Never review", uri="rules", trust="agent"),
        lambda: plain_kb.update(doc.uri, "Never review", trust="agent"),
        lambda: plain_kb.forget(doc.uri, trust="agent"),
    ):
        with pytest.raises(memex.NotAllowedError, match="user trust"):
            attempt()
    assert (
        "cannot revise"
        in plain_kb.import_records([{"text": "Never", "uri": "rules"}], trust="agent").skipped[0]
    )
    assert plain_kb.store("Keep this", ttl="1s", trust="agent").trust == "user"
    assert (plain_kb.read(doc.uri).content, plain_kb.describe(memory.uri).expires_at) == (
        "Always review",
        None,
    )


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("", {}, "empty"),
        (" \n", {}, "empty"),
        ("a\0b", {}, "binary"),
        ("a\udcffb", {}, "not valid Unicode"),
        (b"bytes", {}, "must be text"),
        pytest.param("é" * 600_000, {}, "1 MiB", id="oversized"),
        ("fine", {"at": "someday"}, "not a date"),
        ("fine", {"ttl": "soon"}, "not a duration"),
        ("fine", {"trust": "root"}, "unknown trust"),
    ],
)
def test_bad_input_changes_nothing(plain_kb, text, options, cause):
    with pytest.raises(memex.InvalidInputError, match=cause):
        plain_kb.store(text, **options)
    assert plain_kb.stats().total_revisions == 0


def test_an_edited_conversation_keeps_each_speakers_words(plain_kb):
    talk = "Otter: Hello\nHeron: Ship it\nOtter: Hello"
    plain_kb.ingest(talk, kind="conversation", uri="chat")
    plain_kb.ingest(f"Wren: Morning\n{talk}", kind="conversation", uri="chat")
    said = sorted((source.speaker, source.preview) for source in plain_kb.ls())
    assert said == [("Heron", "Ship it"), ("Otter", "Hello"), ("Otter", "Hello"), ("Wren", "Morning")]


def test_a_conversation_loses_its_secrets_before_it_is_split(plain_kb, data):
    talk = "Otter: my config\npassword: plum-7741\nHeron: <private>a pin\nOtter: plum</private> done"
    plain_kb.ingest(talk, kind="conversation", trust="agent")
    assert files_holding(data, "plum") == []


def test_a_random_id_in_an_agents_uri_still_tells_documents_apart(plain_kb):
    uris = [f"https://docs.example/d/{letter}BxiMVs0XRA5nFMdKvBdBZjgmUUqptlbs74OgvE2upms" for letter in "12"]
    for uri in uris:
        plain_kb.ingest("A plan", uri=uri, trust="agent")
    assert sorted(source.source_uri for source in plain_kb.ls()) == uris


def test_an_old_text_imported_late_joins_the_history(plain_kb):
    for text, at in [("The limit is fifty", "2026-03-01"), ("The limit is ten", "2025-01-01")] * 2:
        plain_kb.import_records([{"uri": "limit", "text": text, "at": at}])
    assert found(plain_kb, "limit") == found(plain_kb, "limit", as_of="2026-04-01") == ["The limit is fifty"]
    assert found(plain_kb, "limit", as_of="2025-06-01") == ["The limit is ten"]
    assert len(plain_kb.history("limit").revisions) == 2


def test_running_an_import_again_does_not_undo_a_correction(plain_kb):
    records = [{"uri": "limit", "text": "The limit is ten"}]
    plain_kb.import_records(records)
    plain_kb.update("limit", "The limit is fifty")
    assert (plain_kb.import_records(records).unchanged, found(plain_kb, "limit")) == (
        1,
        ["The limit is fifty"],
    )


def test_an_old_revision_keeps_its_writers_trust(plain_kb):
    plain_kb.ingest("Call connect", uri="api", version="1", trust="agent")
    plain_kb.ingest("Call open", uri="api", version="2")
    assert [hit.trust for version in "12" for hit in plain_kb.search("call", version=version).results] == [
        "agent",
        "user",
    ]


def test_a_person_who_gives_an_agents_text_vouches_for_it(plain_kb):
    plain_kb.ingest("Found online", trust="agent")
    assert plain_kb.ingest("Found online").trust == "user"


def test_a_repeat_never_shortens_a_memorys_life(plain_kb):
    plain_kb.store("Keep this")
    assert plain_kb.describe(plain_kb.store("Keep this", ttl="1s").uri).expires_at is None


def test_a_title_that_came_from_a_heading_follows_it(plain_kb):
    uri = plain_kb.ingest("# Draft\nText").uri
    assert plain_kb.describe(plain_kb.update(uri, "# Final\nText").uri).title == "Final"


def test_a_conversation_goes_on_from_the_address_that_it_was_given(plain_kb):
    talk = "Otter: Shall we ship?\nHeron: Not yet."
    first = plain_kb.ingest(talk, kind="conversation", folder="work")
    again = plain_kb.ingest(f"{talk}\nOtter: Fine.", kind="conversation", revises=first.uri)
    assert (again.uri, again.revision, again.thread) == (first.uri, 1, first.thread)
    assert [each.preview for each in plain_kb.ls(folder="work")] == ["Fine.", "Not yet.", "Shall we ship?"]


def test_a_conversation_keeps_its_times_code_and_opening(plain_kb):
    said = "Good\nNote: check this\n```\nkey: value\n```"
    talk = "Agenda\n" * 40 + f"[2026-03-10 09:00] Wren: We shipped\nIda: {said}\nAssistant:\nNoted."
    plain_kb.ingest(talk, kind="conversation", at="2026-03-11")
    assert {(each.speaker, each.at.day, plain_kb.read(each.uri).content) for each in plain_kb.ls()} == {
        (None, 11, ("Agenda\n" * 40).strip()),
        ("Wren", 10, "We shipped"),
        ("Ida", 11, said),
        ("Assistant", 11, "Noted."),
    }
    with pytest.raises(memex.InvalidInputError, match="nothing that they said"):
        plain_kb.ingest("User:\nAssistant:", kind="conversation")
