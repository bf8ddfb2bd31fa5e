import pytest

import memex
from tests.helpers import files_holding, found, holding


def store_all(kb, *texts):
    return [kb.store(text).uri for text in texts]


def names(kb, **options):
    return sorted(entity.name for entity in kb.graph.entities(**options))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Postgres", "postgres"),
        ("Postgres", "PostgreSQL"),
        ("Café Noir", "Cafe Noir"),
        ("auth-gateway", "auth_gateway"),
        ("Kubernetes", "Kuberntes"),
    ],
)
def test_names_that_are_one(plain_kb, one, other):
    store_all(plain_kb, f"Atlas uses {one}", f"Atlas uses {other}")
    assert [(edge.summary, edge.weight) for edge in plain_kb.graph.relations()] == [
        (f"Atlas uses {one}", 0.75)
    ]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Node 18", "Node 20"),
        ("Python 3.11", "Python 31.1"),
        ("C++", "C#"),
        ("Alex Hanson", "Alex Hansen"),
        ("mysql-client", "mssql-client"),
        ("the payments service", "the payments app"),
        ("Fernando Costa", "Fernanda Costa"),
        ("the billing team", "the billing service"),
    ],
)
def test_names_that_stay_apart(plain_kb, one, other):
    store_all(plain_kb, f"Atlas supports {one}", f"Atlas supports {other}")
    assert len(holding(plain_kb)) == 2


def test_two_people_one_letter_apart_stay_two(plain_kb):
    store_all(plain_kb, "Erik Anderson lives in Gullhaven", "Erik Andersen lives in Cape Cormorant")
    assert holding(plain_kb) == {"Erik Anderson lives in Gullhaven", "Erik Andersen lives in Cape Cormorant"}


def test_a_private_span_mentions_nothing(plain_kb):
    store_all(plain_kb, "Atlas uses Kafka", "The plan is set. <private>we will drop kafka</private>")
    assert [passage.content for passage in plain_kb.graph.explore("Kafka").passages] == ["Atlas uses Kafka"]


def test_namesakes_of_different_kinds_stay_apart(plain_kb):
    store_all(
        plain_kb,
        "Mercury is a small planet",
        "Mercury is a fintech company",
        "Wren works at Mercury",
        "Probes visit the planet Mercury",
    )
    assert {(each.type, each.summary) for each in plain_kb.graph.entities("mercury")} == {
        ("location", "planet"),
        ("organization", "fintech company"),
    }
    assert plain_kb.graph.entity(plain_kb.graph.relations("Wren")[0].target_id).type == "organization"
    with pytest.raises(memex.InvalidInputError, match="2 entities are called"):
        plain_kb.graph.entity("Mercury")


def test_a_merge_joins_relations_and_timelines_and_can_be_undone(plain_kb):
    store_all(
        plain_kb,
        "Bob works on Atlas",
        "Bob is on the red team",
        "Robert works on Atlas",
        "Robert is on the blue team",
    )
    before = plain_kb.graph.relations(history=True)
    assert plain_kb.graph.merge("Bob", "Robert").aliases == ["Bob"]
    assert {(edge.summary, edge.weight) for edge in plain_kb.graph.relations()} == {
        ("Robert works on Atlas", 0.75),
        ("Robert member of blue team", 0.5),
    }
    plain_kb.graph.unmerge("Bob")
    assert [(e.id, e.summary, e.weight, e.invalid_at) for e in plain_kb.graph.relations(history=True)] == [
        (e.id, e.summary, e.weight, e.invalid_at) for e in before
    ]


def test_what_is_said_during_a_merge_goes_back_to_the_name_that_it_used(plain_kb):
    store_all(plain_kb, "Bob uses Vim", "Robert uses Helix", "Rob uses Zed")
    plain_kb.graph.merge("Bob", "Rob")
    plain_kb.graph.merge("Rob", "Robert")
    plain_kb.store("Bob maintains Atlas")
    assert "Robert maintains Atlas" in holding(plain_kb)
    assert plain_kb.graph.unmerge("Rob").aliases == ["Bob"]
    assert holding(plain_kb) == {"Robert uses Helix", "Rob uses Vim", "Rob uses Zed", "Rob maintains Atlas"}


def test_a_merge_by_spelling_can_be_undone_for_good(plain_kb):
    store_all(plain_kb, "Atlas uses Lighthouse", "Sonar uses Lightmouse")
    plain_kb.graph.unmerge("Lightmouse")
    plain_kb.store("Wren uses Lightmouse")
    assert holding(plain_kb) == {"Atlas uses Lighthouse", "Sonar uses Lightmouse", "Wren uses Lightmouse"}


@pytest.mark.parametrize("decision", ["merge", "keep_apart"])
def test_a_doubtful_pair_waits_for_review(plain_kb, decision):
    store_all(plain_kb, "Jonathan works on Atlas", "Jonatan works on Atlas")
    [review] = plain_kb.graph.reviews()
    assert (review.kind, review.texts, plain_kb.status().doubtful_names) == (
        "merge",
        ["Jonatan", "Jonathan"],
        1,
    )
    getattr(plain_kb.graph, decision)(*review.uris)
    assert (plain_kb.graph.reviews(), len(holding(plain_kb))) == ([], 1 if decision == "merge" else 2)


def test_an_alias_is_recognised_in_later_text_and_in_queries(plain_kb):
    plain_kb.store("Project Atlas uses Kafka")
    plain_kb.graph.alias("Atlas", "map thing")
    plain_kb.ingest("Progress on the map thing is slow.")
    assert len(plain_kb.graph.explore("Atlas").passages) == 2
    assert "Project Atlas uses Kafka" in found(plain_kb, "map thing")
    assert names(plain_kb, name="map") == ["Project Atlas"]


def test_every_kind_of_source_has_mentions_but_a_document_has_no_relations(plain_kb):
    doc = plain_kb.ingest("# Tide Guide\nAs we know, Atlas uses Kafka.")
    plain_kb.ingest("class TideTable: ...", kind="code")
    plain_kb.import_records([{"text": "hello", "speaker": "Wren"}])
    assert (names(plain_kb), holding(plain_kb)) == (
        ["Atlas", "Kafka", "Tide Guide", "TideTable", "Wren"],
        set(),
    )
    assert plain_kb.graph.explore(doc.uri).entity.name == "Tide Guide"


def test_an_entity_is_retired_until_it_is_mentioned_again(plain_kb):
    plain_kb.store("Atlas uses Kafka", trust="agent")
    plain_kb.store("Sonar uses Redis")
    with pytest.raises(memex.NotAllowedError):
        plain_kb.forget(plain_kb.graph.entity("Redis").uri, trust="agent")
    plain_kb.forget(plain_kb.graph.entity("Kafka").uri, trust="agent")
    assert (names(plain_kb), holding(plain_kb)) == (["Atlas", "Redis", "Sonar"], {"Sonar uses Redis"})
    plain_kb.store("Sonar uses Kafka")
    plain_kb.delete(plain_kb.graph.entity("Redis").uri)
    assert (names(plain_kb), holding(plain_kb)) == (["Atlas", "Kafka", "Sonar"], {"Sonar uses Kafka"})


def test_erasing_the_name_that_others_were_merged_into(plain_kb, data):
    secret, _ = store_all(plain_kb, "Zebrawood uses Kafka", "Atlas uses Redis")
    plain_kb.graph.merge("Atlas", "Zebrawood")
    plain_kb.forget(secret, redact=True)
    assert (holding(plain_kb, entity="Atlas"), files_holding(data, "zebrawood")) == ({"Atlas uses Redis"}, [])


def test_an_unknown_name_suggests_a_known_one(plain_kb):
    plain_kb.store("Alice works on Atlas")
    with pytest.raises(memex.NotFoundError, match="did you mean Alice"):
        plain_kb.graph.traverse("Alic")


def test_unmerging_from_an_erased_entity_leaves_no_ghost(plain_kb, data):
    first, second = store_all(plain_kb, "Annika owns Billing", "Beatrix owns Ledger")
    plain_kb.graph.merge("Beatrix", "Annika")
    plain_kb.forget(first, redact=True)
    plain_kb.graph.unmerge("Beatrix")
    plain_kb.forget(second, redact=True)
    assert (names(plain_kb), files_holding(data, "beatrix")) == ([], [])


def test_a_removed_secret_is_no_entity(plain_kb):
    store_all(
        plain_kb,
        "The database password is [REDACTED]",
        "Atlas uses Redis. Atlas runs on <private>Zorblax</private>. Dana's token is ghp_[REDACTED].",
    )
    assert not [name for name in names(plain_kb) if "REDACTED" in name]
    assert [edge.summary for edge in plain_kb.graph.relations()] == ["Atlas uses Redis"]
