"""What travels between two devices, and what becomes of changes that both make at once."""

import pytest

from tests.helpers import files_holding, found
from tests.sync.devices import decrypted, settle, snapshot


def test_records_and_their_standing_travel_and_are_not_sent_on(pair):
    laptop, desk = pair
    kb = laptop.kb
    guide = kb.ingest("# Deploy guide\n\nPush the button", uri="guide", folder="ops", tags=["Ops"])
    kb.update(guide.uri, "# Deploy guide\n\nPull the lever")
    old = kb.remember("Billing listens on port 80", evidence=guide.uri)
    new = kb.remember("Billing listens on port 8080", supersedes=old.uri)
    kb.pin(new.uri)
    kb.mute(kb.promote(kb.store("Kiln uses Redis", trust="agent").uri).uri)
    kb.forget(kb.store("The spare key is under the buoy").uri, reason="moved")
    assert laptop.sync().sent == 5
    before = snapshot(laptop.directory)
    synced = desk.sync()
    assert (synced.received, synced.sent) == (5, 0)
    assert desk.export() == laptop.export()
    assert desk.relations() == laptop.relations()
    assert found(desk.kb, "Billing port")[0] == "Billing listens on port 8080"
    assert found(desk.kb, "spare key") == []
    settle(laptop, desk)
    assert snapshot(laptop.directory) == before


def test_a_later_change_does_not_send_the_text_again(pair):
    laptop, desk = pair
    uri = laptop.kb.store("The slipway floods at spring tides").uri
    settle(laptop, desk)
    desk.kb.pin(uri)
    settle(laptop, desk)
    assert laptop.kb.describe(uri).pinned
    assert decrypted(laptop.directory).count('"content": "The slipway') == 1


def test_changes_to_different_parts_both_hold_and_two_edits_are_both_revisions(pair):
    laptop, desk = pair
    uri = laptop.kb.store("The ferry leaves at nine", trust="agent").uri
    settle(laptop, desk)
    laptop.kb.update(uri, "The ferry leaves at ten", trust="agent")
    laptop.kb.pin(uri)
    desk.kb.update(uri, "The ferry leaves at noon", trust="agent")
    desk.kb.promote(uri)
    settle(laptop, desk)
    record = laptop.kb.describe(uri)
    assert (record.pinned, record.trust, record.preview) == (True, "user", "The ferry leaves at noon")
    assert [revision.number for revision in laptop.kb.history(uri).revisions] == [1, 2, 3]
    assert "at ten" in str(laptop.kb.history(uri))
    assert found(laptop.kb, "ferry") == ["The ferry leaves at noon"]
    assert laptop.export() == desk.export()


def test_a_change_wins_over_what_it_followed_whatever_the_clocks_say(device):
    ahead, behind = device("ahead", hours_ahead=9000), device("behind", hours_ahead=-9000)
    ahead.join()
    uri = ahead.kb.store("The ferry leaves at nine").uri
    erased = ahead.kb.store("The gate code is zanzibar").uri
    ahead.kb.pin(uri)
    ahead.sync()
    behind.join()
    behind.kb.pin(uri, undo=True)
    behind.kb.update(uri, "The ferry leaves at ten")
    behind.kb.forget(erased, redact=True)
    settle(ahead, behind)
    assert not ahead.kb.describe(uri).pinned
    assert found(ahead.kb, "ferry") == ["The ferry leaves at ten"]
    assert "zanzibar" not in str(ahead.export())


def test_forgetting_and_its_undoing_travel(pair):
    laptop, desk = pair
    uri = laptop.kb.store("Kiln uses Redis").uri
    laptop.kb.forget(uri)
    settle(laptop, desk)
    laptop.kb.restore(uri)
    settle(laptop, desk)
    assert (found(desk.kb, "Redis"), desk.relations()) == (["Kiln uses Redis"], laptop.relations())


@pytest.mark.parametrize("write", ["store", "remember"])
def test_the_same_text_from_two_devices_is_one_hit(pair, write):
    for each in pair:
        getattr(each.kb, write)("The shed is green")
    settle(*pair)
    for each in pair:
        assert len(each.kb.ls() + each.kb.facts()) == 1
        assert getattr(each.kb, write)("The shed is green").unchanged


def test_repeats_on_two_devices_add_up(pair):
    laptop, desk = pair
    uri = laptop.kb.store("The shed is green").uri
    settle(laptop, desk)
    for each in pair:
        each.kb.store("The shed is green")
    settle(laptop, desk)
    assert [each.kb.describe(uri).observations for each in pair] == [3, 3]


def test_opposite_merges_of_duplicates_hide_neither_for_good(pair):
    from memex.storage.records import archive

    ids = [pair[0].kb.store(text).uri[-36:] for text in ("The shed is green", "Our shed is green")]
    settle(*pair)
    for each, (duplicate, survivor) in zip(pair, (ids, ids[::-1]), strict=True):
        with each.kb._context.db.write() as tx:
            archive.merge(tx, "sources", [duplicate], survivor)
    settle(*pair)
    assert pair[0].texts() == pair[1].texts() == ["The shed is green"]


def test_a_conversation_goes_on_across_syncs(pair):
    laptop, desk = pair
    for speaker, text in [("Wren", "What is the seal called?"), ("Heron", "Biscuit")]:
        laptop.kb.import_records([{"speaker": speaker, "text": text, "thread": "dock"}])
        settle(laptop, desk)
    uri = laptop.kb.ls()[0].uri
    assert desk.kb.journal.turns_around(uri) == laptop.kb.journal.turns_around(uri)


def test_decisions_about_the_graph_travel(pair):
    laptop, desk = pair
    for text in ("Atlas uses Kafka", "Sonar uses Redis", "Kiln uses Docker", "Wren lives in Ghent"):
        laptop.kb.store(text)
    laptop.kb.store("Wren lives in Porto")
    settle(laptop, desk)
    kb = desk.kb
    kb.graph.merge("Sonar", "Atlas")
    kb.graph.alias("Kiln", "Oven")
    kb.forget(kb.graph.relations("Docker")[0].uri)
    kb.restore(next(old for old in kb.graph.relations("Wren", history=True) if old.invalid_at).uri)
    kb.delete(kb.graph.entity("Kafka").uri)
    settle(laptop, desk)
    assert laptop.relations() == desk.relations()
    assert len(laptop.relations()) == 3
    assert laptop.kb.graph.entity("Oven").name == "Kiln"
    laptop.kb.graph.unmerge("Sonar")
    settle(laptop, desk)
    assert "Sonar uses Redis" in desk.relations()


def test_an_ended_relation_stays_ended_when_its_folder_moves(pair):
    laptop, desk = pair
    laptop.kb.store("Atlas uses Kafka", folder="projects/old")
    laptop.kb.forget(laptop.kb.graph.relations()[0].uri)
    settle(laptop, desk)
    laptop.kb.move_folder("projects/old", "projects/new")
    settle(laptop, desk)
    assert desk.relations() == laptop.relations() == []


def test_opposite_merges_of_entities_end_alike(pair):
    laptop, desk = pair
    laptop.kb.store("Atlas uses Kafka. Sonar uses Redis.")
    settle(laptop, desk)
    laptop.kb.graph.merge("Sonar", "Atlas")
    desk.kb.graph.merge("Atlas", "Sonar")
    settle(laptop, desk)
    assert laptop.relations() == desk.relations() == ["Atlas uses Kafka", "Atlas uses Redis"]


def test_what_an_llm_extracted_travels_without_one(pair, chat_server):
    laptop, desk = pair
    laptop.kb.use_llm(chat_server.llm)
    chat_server.script({"relations": [{"subject": "Heron", "predicate": "mentors", "object": "Wren"}]})
    laptop.kb.store("Under the wing of Heron, Wren is finding her feet")
    settle(laptop, desk)
    assert desk.relations() == laptop.relations() == ["Heron mentors Wren"]


@pytest.mark.parametrize("erase", ["redact", "delete"])
def test_an_erasure_reaches_every_database_backup_and_file(pair, monkeypatch, erase):
    laptop, desk = pair
    uri = laptop.kb.store("Zanzibar uses Redis", tags=["zanzibar"], metadata={"code": "zanzibar"}).uri
    laptop.kb.store("The shed is green")
    settle(laptop, desk)
    desk.kb.update(uri, "Zanzibar uses Kafka")
    desk.kb.graph.alias("Zanzibar", "Zanzibar Prime")
    desk.kb.remember("Zanzibar is a secret", evidence=uri)
    desk.kb.backup()
    desk.sync()
    laptop.kb.delete(uri) if erase == "delete" else laptop.kb.forget(uri, redact=True)
    laptop.sync()
    assert desk.sync().erased == 2
    settle(laptop, desk)
    assert "zanzibar" not in decrypted(laptop.directory).lower()
    assert laptop.export() == desk.export()
    for each in pair:
        monkeypatch.setenv("MEMEX_DB", each.db)
        assert files_holding(each.home if "://" in each.db else each.db, "zanzibar") == []
        assert each.texts() == ["The shed is green"]


def test_a_text_that_is_stored_anew_after_its_erasure_stays(pair):
    laptop, desk = pair
    uri = laptop.kb.store("The shed is green").uri
    settle(laptop, desk)
    laptop.kb.delete(uri)
    laptop.kb.store("The shed is green")
    settle(laptop, desk)
    assert desk.texts() == laptop.texts() == ["The shed is green"]


def test_scopes_stay_apart_and_erasing_one_travels(pair):
    laptop, desk = pair
    for user, city in [("u1", "Ghent"), ("u2", "Porto")]:
        laptop.kb.scoped("users", user).store(f"Wren lives in {city}")
    settle(laptop, desk)
    assert [found.summary for found in desk.kb.scoped("users", "u1").graph.relations()] == [
        "Wren lives in Ghent"
    ]
    desk.kb.scoped("users", "u1").erase()
    settle(laptop, desk)
    assert laptop.texts() == ["Wren lives in Porto"]


@pytest.mark.parametrize("is_back_at_once", [False, True])
def test_an_erased_user_leaves_no_trace_on_any_device_and_may_return(pair, is_back_at_once):
    laptop, desk = pair
    said = ["I prefer tea.", "My password is tq7-Vx93-plum"]
    laptop.kb.scoped("users", "adaberg").chat.add(said)
    laptop.kb.backup()
    settle(laptop, desk)
    desk.kb.scoped("users", "adaberg").erase()
    if not is_back_at_once:
        settle(laptop, desk)
        assert [files_holding(device.home, "adaberg") for device in pair] == [[], []]
    desk.kb.scoped("users", "adaberg").chat.add(said)
    settle(laptop, desk)
    assert laptop.texts() == desk.texts() == ["I prefer tea.", "My password is [REDACTED]"]
    assert [len(device.kb.facts()) for device in pair] == [1, 1]


def test_the_last_put_of_a_value_holds_everywhere(pair):
    laptop, desk = pair
    laptop.kb.values.put(["prefs"], "city", {"text": "Wren lives in Ghent"})
    settle(laptop, desk)
    laptop.kb.values.put(["prefs"], "city", {"text": "Wren lives in Turku"})
    desk.kb.values.put(["prefs"], "city", {"text": "Wren lives in Porto"})
    settle(laptop, desk)
    assert laptop.kb.values.get(["prefs"], "city").value == {"text": "Wren lives in Porto"}
    assert (laptop.export(), laptop.relations()) == (desk.export(), [])


@pytest.mark.parametrize("puts_first", [True, False])
def test_a_value_put_on_a_copy_that_was_merged_meanwhile_is_not_hidden(pair, puts_first):
    laptop, desk = pair
    laptop.kb.values.put(["prefs"], "city", {"text": "Ghent"})
    laptop.sync()
    desk.kb.values.put(["prefs"], "city", {"text": "Porto"})
    steps = [lambda: laptop.kb.values.put(["prefs"], "city", {"text": "Turku"}), desk.sync]
    for step in steps if puts_first else steps[::-1]:
        step()
    settle(laptop, desk)
    assert [each.kb.values.get(["prefs"], "city").value for each in pair] == [{"text": "Turku"}] * 2
    assert len(desk.texts()) == 1


def test_an_edit_or_a_pin_of_a_copy_outlives_its_merging(pair):
    laptop, desk = pair
    edited, pinned = (laptop.kb.store(text).uri for text in ("The shed is green", "The gate is red"))
    laptop.kb.pin(pinned)
    laptop.sync()
    desk.kb.store("The shed is green"), desk.kb.store("The gate is red")
    desk.sync()
    laptop.kb.update(edited, "The shed is blue")
    settle(laptop, desk)
    assert desk.texts() == ["The gate is red", "The shed is blue", "The shed is green"]
    assert [source.preview for source in desk.kb.ls() if source.pinned] == ["The gate is red"]


def test_notes_of_a_vault_stay_with_their_files(pair, tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "Tides.md").write_text("The tide tables are in the shed")
    pair[0].kb.vaults.add(tmp_path / "notes")
    pair[0].kb.remember("Tides matter", evidence=pair[0].kb.ls()[0].uri)
    settle(*pair)
    assert (pair[1].texts(), len(pair[1].kb.facts()), pair[1].kb.status().sync.stuck) == ([], 1, [])
