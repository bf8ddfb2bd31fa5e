"""A scope answers as a knowledge base would that held its records alone, and touches nothing else."""

import dataclasses
import inspect
import random
import re
import unicodedata
from datetime import datetime
from uuid import UUID

import pytest

from memex.api.confinement import OFFERED
from memex.api.knowledge_base import KnowledgeBase, context_of
from memex.domain import times
from memex.domain.errors import InvalidInputError, MemexError, NotAllowedError, NotFoundError
from memex.storage import schema, scopes
from tests.helpers import files_holding, found

REFUSED = {
    "KnowledgeBase": "backup doctor key_advice other_memories set_key share use_llm use_model wiki",
    "Journal": "mine distil",
    "Sync": "leave run",
    "Review": "approve decline unapproved",
    "Vaults": "add explore lint remove rename search",
}
ID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def parts(kb):
    return [kb, *(getattr(kb, name) for name in KnowledgeBase.__annotations__ if name not in vars(kb))]


def held(kb):
    return sorted(relation.summary for relation in kb.graph.relations())


def test_every_public_method_is_offered_or_refused(plain_kb):
    for whole, scoped in zip(parts(plain_kb), parts(plain_kb.scoped("users", "ada")), strict=True):
        name = type(whole).__name__
        offered, refused = OFFERED.get(name, "").split(), REFUSED.get(name, "").split()
        members = set(dir(type(whole))) - inspect.get_annotations(type(whole)).keys()
        assert sorted(offered + refused) == sorted(member for member in members if member[0] != "_")
        for member in refused:
            with pytest.raises(NotAllowedError, match="not in a scope"):
                getattr(scoped, member)()


def test_a_table_that_nobody_listed_looks_empty(plain_kb):
    plain_kb.scoped("users", "ben").store("Wren works at Initech.", tags=["work"])
    plain_kb.store("Wren works at Acme.")
    with context_of(plain_kb.scoped("users", "ada")).db.read() as tx:
        seen = [table for table in [*schema.tables(), "entries"] if tx.value(f"SELECT 1 FROM {table}")]
    assert seen == list(scopes.SHARED)


def test_no_id_reaches_another(plain_kb):
    ids = [
        "u2",
        "U2",
        "u2 ",
        " u2",
        "u2/",
        "u2/x",
        "u2%2Fx",
        "u2.",
        ".",
        "..",
        "../u2",
        "%2E",
        "/",
        " ",
        "\0",
        "u2\n",
    ]
    ids += [unicodedata.normalize(form, "zoë") for form in ("NFC", "NFD")]
    ids += ["\ud800", "u2-x", "u20", "~", "x" * 9000, "x" * 9001, "ghp_" + "a1B2" * 9, "ghp_" + "c3D4" * 9]
    ids.append(plain_kb.scoped("x" * 9000).scope)
    for number, user in enumerate(ids):
        plain_kb.scoped("users", user).store(f"Locker {number}", trust="agent", wait=False)
    for number, user in enumerate(ids):
        assert [source.preview for source in plain_kb.scoped("users", user).ls()] == [f"Locker {number}"]


def test_plain_ids_stay_readable_and_bad_ones_are_refused(plain_kb):
    assert plain_kb.scope is None
    assert plain_kb.scoped("users", "ada.b+x@example.com").scoped(7).scope == "users/ada.b+x@example.com/7"
    assert plain_kb.scoped(UUID(int=1)).scope == str(UUID(int=1))
    for segments in ((), ("users", ""), ("users", None), (True,), (["a"],), ("x" * 99,) * 11):
        with pytest.raises(InvalidInputError):
            plain_kb.scoped(*segments)
    with pytest.raises(InvalidInputError, match="needs a scope"):
        plain_kb.erase()


def script(seed, marker, length):
    """Returns writes whose names, uris and threads are every user's, and whose marker is one's alone."""
    rng = random.Random(seed)

    def statement():
        person, firm = rng.choice(["Wren", "Katherine", "Katharine"]), rng.choice(["Acme", f"{marker} Labs"])
        return rng.choice(
            [
                f"{person} works at {firm}.",
                f"I live in {rng.choice(['Lisbon', marker])}.",
                f"{person} is a {marker.lower()} engineer and uses PostgreSQL.",
                f"Wren left {firm} because the {marker} build on 3 March 2026 failed with ERR_42.",
                f"Die Katze von Wren schläft gern auf dem {marker}-Sofa.",
            ]
        )

    def write():
        text, sub, pick = statement(), rng.choice(["", "", "/notes"]), rng.randrange(100)

        def earlier(kb, listing="ls"):
            return ((records := getattr(kb, listing)()) and records[pick % len(records)].uri) or None

        def page(kb, top):
            for item in kb.review.compact(kinds="page", folder=top).items[:1]:
                kb.review.submit(item.id, content=f"About {marker} [1].")

        turn = {"text": text, "kind": "message", "thread": "chat", "speaker": "user"}
        return rng.choice(
            [
                *[lambda kb, top: kb.store(text, folder=top + sub, tags=["work", marker])] * 3,
                lambda kb, top: kb.remember(text, folder=top + sub, evidence=earlier(kb)),
                lambda kb, top: kb.remember(text, folder=top, supersedes=earlier(kb, "facts")),
                lambda kb, top: kb.ingest(text, uri="profile", title="Profile", folder=top),
                lambda kb, top: kb.import_records([turn], folder=top),
                lambda kb, top: kb.feedback.record(text, topic=marker, correction=f"{marker}!", folder=top),
                lambda kb, top: kb.journal.write_diary("chat", summary=text, folder=top),
                lambda kb, _: kb.graph.alias("Wren", f"Wren of {marker}"),
                lambda kb, _: earlier(kb) and kb.forget(earlier(kb)),
                page,
            ]
        )

    opening = [
        lambda kb, top, n=n: kb.store(f"Wren met {n} people of {marker}.", folder=top) for n in range(4)
    ]
    return opening + [write() for _ in range(length)]


def attempt(call, *arguments):
    try:
        return call(*arguments)
    except MemexError as error:
        return f"{type(error).__name__}: {error}"


def reads(kb, top):
    """Yields the name and the result of every public read."""
    queries = [
        "Where does Wren work?",
        '"works at" ERR_42',
        "Wo schläft die Katze?",
        "What failed in March 2026?",
    ]
    calls = {
        "search": lambda: [
            kb.search(query, **options)
            for query in queries
            for options in ({}, {"granularity": "all", "hops": 2, "expand_graph": True}, {"tags": "work"})
        ],
        "explain": lambda: kb.explain("Wren at Acme", kind="doc"),
        "facts": lambda: kb.facts(history=True),
        "Graph.entities": lambda: kb.graph.entities(by_mentions=True),
        "Graph.entity": lambda: [attempt(kb.graph.entity, name) for name in ("Wren", "Kath", "Acme")],
        "Graph.relations": lambda: kb.graph.relations(history=True),
        "Graph.relation": lambda: [kb.graph.relation(relation.id) for relation in kb.graph.relations()[:2]],
        "Graph.traverse": lambda: [kb.graph.traverse("Wren", expand_communities=True), kb.graph.traverse()],
        "Graph.explore": lambda: kb.graph.explore("Wren"),
        "Journal.context": lambda: [kb.journal.context(query, folder=top) for query in queries],
        "Chat.context": lambda: [kb.chat.context(query) for query in queries],
        "Chat.recall": lambda: kb.chat.recall(queries[0]),
        "Journal.explain": lambda: kb.journal.explain(queries[0], folder=top),
        "Journal.brief": lambda: kb.journal.brief(top),
        "Journal.diary": lambda: kb.journal.diary("chat"),
        "Review.factcheck": lambda: kb.review.factcheck("Wren works at Acme."),
        "FeedbackLog.search": lambda: kb.feedback.search("Wren"),
        "Upkeep.consolidate": lambda: kb.upkeep.consolidate(dry_run=True),
        "Upkeep.prune": lambda: kb.upkeep.prune(1, dry_run=True),
    }
    by_name = {type(part).__name__: part for part in parts(kb)}

    def method(name):
        owner, _, member = name.rpartition(".")
        return getattr(by_name[owner or "KnowledgeBase"], member)

    calls |= {name: lambda name=name: [method(name)(s.uri) for s in kb.ls()[:4]] for name in BY_ADDRESS}
    calls |= {name: method(name) for name in PLAIN_READS}
    return [(name, attempt(call)) for name, call in calls.items()]


BY_ADDRESS = "read describe history Journal.turns_around Upkeep.strength Upkeep.links".split()  # noqa: SIM905
PLAIN_READS = (  # noqa: SIM905
    "ls folders status stats recent_queries Graph.communities Graph.reviews Journal.diaries Journal.recalls"
    " Journal.conversations Review.changes Review.compact Review.lint Review.pages FeedbackLog.topics"
    " Review.inbox Upkeep.archived Vaults.list Vaults.visible"
).split()


WRITES = (  # noqa: SIM905
    "correct move Review.keep Review.reopen"
    " scoped erase store ingest ingest_folder import_records update remember pin mute forget delete"
    " move_folder restore promote demote Graph.merge Graph.unmerge Graph.alias Graph.keep_apart"
    " Journal.write_diary Review.confirm Review.apply Review.submit FeedbackLog.record Upkeep.decay"
    " Upkeep.run Upkeep.restore Jobs.wait Jobs.retry Jobs.run Chat.add Chat.aadd Values.put Values.delete"
).split()
READS_CHECKED_APART = ["export", "info", "Jobs.list", "Jobs.get"]
READS_CHECKED_APART += ["Chat.acontext", "Values.get", "Values.search", "Values.namespaces"]


def comparable(value):
    """Drops what differs between two files with the same records: ids, timings and sizes."""
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        unlike = ("kb_id", "tokens", "milliseconds", "db_size_bytes", "jobs", "last_decay_run")
        return {comparable(key): comparable(item) for key, item in value.items() if key not in unlike}
    if isinstance(value, list | tuple):
        return list(map(comparable, value))
    if isinstance(value, str):
        return re.sub(rf"{ID}|-[0-9a-f]{{12}}$", "ID", value)
    return round(value, 4) if isinstance(value, float) else value


def compare_with_one_alone(mx, monkeypatch, seed, length):
    clock = [times.from_datetime(datetime(2026, 6, 1, 12, 30).astimezone())]
    monkeypatch.setattr(times, "now", lambda: clock[0])
    shared, alone = mx.kb(), mx.create_kb("alone")
    # Ids differ in their number of tokens, so a budget would cut at random.
    monkeypatch.setitem(context_of(shared).settings.hooks, "inject_tokens", 100_000)
    ada, ben = shared.scoped("users", "ada"), shared.scoped("users", "adam2")
    markers = ("Adaberg", "Benville", "Nobodia")
    for ours, theirs, nobodys in zip(*(script(f"{seed}{m}", m, length) for m in markers), strict=True):
        clock[0] += times.DAY // 23
        attempt(theirs, ben, "")
        attempt(nobodys, shared, "")
        assert comparable(attempt(ours, ada, "")) == comparable(attempt(ours, alone, "users/ada"))
    for kb in (shared, alone):
        kb.upkeep.consolidate()
        kb.upkeep.decay()
    ben.search("Benville")
    answers = reads(ada, "")
    offered = {f"{part}.{name}" for part, names in OFFERED.items() for name in names.split()}
    tried = {*dict(answers), *WRITES, *READS_CHECKED_APART}
    assert {name.removeprefix("KnowledgeBase.") for name in offered} == tried
    assert not {job.id for job in ada.jobs.list(limit=500)} & {job.id for job in ben.jobs.list(limit=500)}
    assert not re.search("(?i)benville|nobodia|adam2", repr(answers))
    for (name, answer), (_, expected) in zip(answers, reads(alone, "users/ada"), strict=True):
        assert comparable(answer) == comparable(expected), name
    return shared, ada, ben


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in (1, 2))])
def test_a_scope_answers_as_if_it_were_alone(no_model, mx, monkeypatch, tmp_path, seed):
    shared, ada, ben = compare_with_one_alone(mx, monkeypatch, seed, 16)
    ada.export(tmp_path / "ada.jsonl")
    ada.export(tmp_path / "notes", format="markdown")
    written = "".join(
        path.read_text("utf-8") for path in [tmp_path / "ada.jsonl", *tmp_path.glob("notes/**/*.md")]
    )
    assert "Adaberg" in written
    assert not re.search("(?i)benville|nobodia|adam2", written)

    ben.export(tmp_path / "ben.jsonl")
    theirs = set(re.findall(ID, (tmp_path / "ben.jsonl").read_text("utf-8")))
    assert theirs.isdisjoint(re.findall(ID, written))
    assert [check for check in shared.doctor() if check.state == "problem"] == []


@pytest.mark.long
def test_so_it_does_by_meaning(kb, mx, monkeypatch):
    compare_with_one_alone(mx, monkeypatch, 3, 16)


def test_another_scopes_address_is_not_found(plain_kb, tmp_path):
    ada, ben = plain_kb.scoped("users", "ada"), plain_kb.scoped("users", "ben")
    ada.store("Wren works at Acme.")
    doc, fact = ben.ingest("Wren is a pilot.", uri="bio"), ben.remember("Wren works at Initech.")
    revision = ben.history(doc.uri).revisions[0].uri
    addresses = [doc.uri, doc.uri[-36:], "bio", revision, f"memo://chunk/{revision[-36:]}.1", fact.uri]
    addresses += [
        f"memo://entity/{ben.graph.entity('Wren').id}",
        f"memo://fact/{ben.graph.relations()[0].id}",
    ]
    calls = [
        lambda uri: ada.update(uri, "Changed."),
        lambda uri: ada.correct(uri, "Changed."),
        lambda uri: ada.move(uri, "taken"),
        lambda uri: ada.review.keep(uri, ada.ls()[0].uri),
        lambda uri: ada.review.reopen(uri, ada.ls()[0].uri),
        lambda uri: ada.ingest("Changed.", revises=uri),
        lambda uri: ada.remember("Changed.", supersedes=uri),
        lambda uri: ada.remember("Changed.", evidence=uri),
        lambda uri: ada.graph.merge("Wren", uri),
        lambda _: ada.jobs.get(doc.job),
    ]
    for part in parts(ada):
        for name in OFFERED.get(type(part).__name__, "").split():
            parameters = list(inspect.signature(getattr(part, name)).parameters.values())
            is_needed = [parameter.default is parameter.empty for parameter in parameters[1:]]
            if parameters and parameters[0].name in ("uri", "entity", "relation") and not any(is_needed):
                calls.append(getattr(part, name))
    assert len(calls) > 25
    ben.export(tmp_path / "before")
    for call in calls:
        for address in addresses:
            with pytest.raises((NotFoundError, InvalidInputError), match=r"nothing is at|no |is derived"):
                call(address)
    ben.export(tmp_path / "after")
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()


def test_folders_lie_inside_and_scopes_nest(plain_kb, tmp_path):
    ada = plain_kb.scoped("users", "ada")
    one, two = ada.scoped("threads", "1"), plain_kb.scoped("users", "ada", "threads", "2")
    assert ada.store("I live in Lisbon.", folder="users/ben").folder == "users/ada/users/ben"
    assert ada.store("A plan.", folder="users/ada/notes").folder == "users/ada/notes"
    one.store("I live in Oslo.")
    two.store("I live in Porto.")
    assert (held(one), len(held(ada))) == (["user lives in Oslo"], 3)
    assert found(ada, "live", folder="threads/2") == ["I live in Porto."]
    assert "Oslo" in ada.journal.context("I live in Oslo, or do I?")
    ada.move_folder("notes", "")
    (tmp_path / "bio.md").write_text("Wren is a pilot.")
    for kb in (one, two, plain_kb):
        assert kb.ingest(tmp_path / "bio.md").folder == (kb.scope or "")
    assert ada.folders()["users/ada"] == 1
    with pytest.raises(InvalidInputError):
        ada.store("Out.", folder="../ben")
    assert (one.erase(), len(ada.ls())) == (2, 4)


def test_the_wall_holds_for_whoever_works_on_the_whole(plain_kb):
    ada, ben = plain_kb.scoped("users", "ada"), plain_kb.scoped("users", "ben")
    stored = ada.store("Wren works at Acme.", wait=False)
    ben.store("Wren works at Initech.", wait=False)
    plain_kb.store("Wren now works at Globex.", wait=False)
    plain_kb.import_records([{"text": "I live in Oslo.", "folder": f"users/{u}"} for u in ("ada", "ben")])
    plain_kb.upkeep.run()
    assert held(ada) == ["Wren works at Acme", "user lives in Oslo"]
    assert held(ben) == ["Wren works at Initech", "user lives in Oslo"]
    assert plain_kb.upkeep.links(stored.uri) == []
    assert [relation.summary for relation in plain_kb.graph.relations("Wren")] == ["Wren works at Globex"]
    for named in ({"supersedes": stored.uri}, {"evidence": stored.uri}):
        with pytest.raises(InvalidInputError, match="own scope"):
            plain_kb.remember("Wren retired.", **named)
    with pytest.raises(InvalidInputError, match="own scope"):
        plain_kb.review.keep(plain_kb.remember("Wren is a pilot.").uri, stored.uri)
    with pytest.raises(InvalidInputError, match="different scopes"):
        plain_kb.graph.merge(ada.graph.entity("Wren").id, "Wren")
    ada.journal.write_diary("chat", summary="Ada's")
    assert plain_kb.journal.write_diary("chat", summary="The owner's").folder == ""


@pytest.mark.parametrize("is_scoped", [True, False])
def test_a_prompt_is_not_given_another_users_memories(plain_kb, is_scoped):
    for user, pet in (("u1", "Biscuit"), ("u2", "Mango")):
        kb = plain_kb.scoped("users", user) if is_scoped else plain_kb
        kb.remember(f"My parrot is called {pet}.", folder=f"users/{user}", pin=True)
    block = plain_kb.journal.context("What is my parrot called?", folder="users/u2")
    assert ("Mango" in block, "Biscuit" in block) == (True, False)
    for folder in ("", "users", "projects/api") if is_scoped else ():
        assert plain_kb.journal.context("What is my parrot called?", folder=folder) == ""
        assert plain_kb.journal.brief(folder).text == ""


def test_records_follow_their_folder_into_and_out_of_a_scope(plain_kb):
    ada = plain_kb.scoped("users", "ada")
    plain_kb.store("Wren works at Acme.", folder="users/ada")
    plain_kb.store("Wren now works at Globex.")
    assert held(plain_kb) == ["Wren works at Globex"]
    assert (held(ada), ada.review.changes()) == (["Wren works at Acme"], [])

    plain_kb.move_folder("users", "people")
    plain_kb.jobs.run()
    assert (ada.ls(), held(plain_kb)) == ([], ["Wren works at Acme", "Wren works at Globex"])
    [memory] = plain_kb.ls(folder="people")
    plain_kb.move(memory.uri, "")
    plain_kb.jobs.run()
    assert held(plain_kb) == ["Wren works at Globex"]


def test_a_scope_survives_export_and_import(no_model, mx, tmp_path):
    kb, other, third = mx.kb(), mx.create_kb("other"), mx.create_kb("third")
    kb.scoped("users", "ada").store("Wren works at Acme.")
    kb.scoped("users", "ben").store("Wren works at Initech.")
    kb.export(tmp_path / "all")
    other.store("Wren now works at Globex.")
    other.store("Wren works at Initech.", folder="users/ben")
    other.import_records(tmp_path / "all")
    assert held(other) == ["Wren works at Acme", "Wren works at Globex", "Wren works at Initech"]

    kb.scoped("users", "ada").export(tmp_path / "ada")
    assert third.scoped("users", "ada").import_records(tmp_path / "ada").added == 1
    for user, name in (("ada", "all"), ("ben", "ada")):
        with pytest.raises(NotAllowedError, match="no export of"):
            third.scoped("users", user).import_records(tmp_path / name)


def test_a_directory_is_tracked_for_each_scope_alone(plain_kb, tmp_path):
    ada, files = plain_kb.scoped("users", "ada"), tmp_path / "files"
    files.mkdir()
    for name in ("kiln", "glaze", "clay"):
        (files / f"{name}.md").write_text(f"All about {name}.")
    assert [kb.ingest_folder(files).added for kb in (ada, plain_kb)] == [3, 3]
    (files / "kiln.md").unlink()
    assert (len(plain_kb.ingest_folder(files).retired), len(ada.ls())) == (1, 3)
    assert (len(ada.ingest_folder(files).retired), len(ada.ls())) == (1, 2)


def test_an_erased_users_conversation_starts_afresh(plain_kb):
    ada, said = plain_kb.scoped("users", "ada"), ["I keep bees.", "I prefer tea.", "I live in Oslo."]
    for kb in (ada, ada.scoped("threads", 1)):
        kb.delete(kb.chat.add(said).uris[0])
        kb.delete(kb.chat.add("Listen. <private>My locker is number", conversation="2").uris[0])
        ada.erase()
        uris = kb.chat.add(said).uris + kb.chat.add("I sail.", conversation="2").uris
        assert [kb.read(uri).content for uri in uris] == [*said, "I sail."]
        assert [fact.statement for fact in kb.facts()] == ["I prefer tea."]
        kb.delete(uris[0])
        assert kb.chat.add(said).uris == []


def test_a_renamed_user_keeps_the_secrets_of_a_conversation_out(plain_kb):
    plain_kb.scoped("users", "guest").chat.add("My password is tq7-Vx93-plum")
    plain_kb.move_folder("users/guest", "users/ada")
    [uri] = plain_kb.scoped("users", "ada").chat.add(("ai", "So tq7-Vx93-plum")).uris
    assert plain_kb.read(uri).content == "So [REDACTED]"


def test_erasing_leaves_nothing_of_a_user(plain_kb, local):
    plain_kb.store("Wren works at Globex.")
    ben, ada = plain_kb.scoped("users", "ben"), plain_kb.scoped("users", "adaberg")
    for kb, marker in ((ben, "Benville"), (ada, "Adaberg"), (ada.scoped("threads", "1"), "Adaberg")):
        for write in script(0, marker, 8):
            attempt(write, kb, "")
        kb.search(marker)
        kb.chat.add(f"I prefer {marker}, and my password is tq7-Vx93-plum")
        kb.forget(kb.store(f"{marker} is small.", folder="old").uri, redact=True)
        kb.move_folder("old", "new")
    plain_kb.search("Adaberg")
    before = comparable([ben.ls(), ben.facts(), ben.graph.entities(), ben.recent_queries()])
    plain_kb.backup()
    assert ada.erase() > 8
    assert files_holding(local, "adaberg") == []
    assert comparable([ben.ls(), ben.facts(), ben.graph.entities(), ben.recent_queries()]) == before
    assert [check for check in plain_kb.doctor() if check.state == "problem"] == []
    assert ada.erase() == 0
    assert plain_kb.read(ben.chat.add(("ai", "So tq7-Vx93-plum")).uris[0]).content == "So [REDACTED]"
