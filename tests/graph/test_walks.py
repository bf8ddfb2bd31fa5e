import networkx
import numpy as np
import pytest

import memex
from memex.graph import traversal
from tests.helpers import counting_steps, found

SCORERS = ["bfs", "pagerank", "weighted", "spreading"]


@pytest.fixture
def chain(plain_kb):
    """Alice -0.75- Atlas - Kafka - Java, with a weaker and an ended edge beside."""
    texts = [
        "Alice works on Atlas",
        "Alice is working on Atlas",
        "Alice mentors Bob",
        "Atlas uses Kafka",
        "Kafka depends on Java",
        "Atlas uses Redis",
    ]
    plain_kb.import_records({"text": text, "at": "2026-01-01"} for text in texts)
    plain_kb.store("Atlas no longer uses Redis", at="2026-02-01")
    return plain_kb


def reached(kb, *arguments, **options):
    return {node.name: node.score for node in kb.graph.traverse(*arguments, **options).nodes}


def test_each_scorer(chain):
    assert reached(chain, "Alice", hops=3) == {"Alice": 1, "Atlas": 1, "Bob": 1, "Kafka": 0.5, "Java": 0.3333}
    assert reached(chain, "Alice", graph_scorer="weighted") == {
        "Alice": 1,
        "Atlas": 0.75,
        "Bob": 0.5,
        "Kafka": 0.375,
    }
    assert reached(chain, "Alice", graph_scorer="spreading") == {
        "Alice": 1,
        "Atlas": 0.6,
        "Bob": 0.4,
        "Kafka": 0.24,
    }


def test_pagerank_agrees_with_networkx(chain):
    graph = networkx.Graph()
    graph.add_weighted_edges_from([("Alice", "Atlas", 0.75), ("Alice", "Bob", 0.5), ("Atlas", "Kafka", 0.5)])
    matrix = networkx.google_matrix(graph, alpha=0.85, personalization={"Alice": 1})
    ranks = np.linalg.matrix_power(matrix, 200)[0]
    assert reached(chain, "Alice", graph_scorer="pagerank") == pytest.approx(
        dict(zip(graph, ranks / ranks.max(), strict=True)), abs=0.01
    )


@pytest.mark.parametrize("scorer", SCORERS)
def test_filters_combine_under_every_scorer(chain, scorer):
    def names(**options):
        return set(reached(chain, "Atlas", graph_scorer=scorer, **options))

    assert names(hops=0) == {"Atlas"}
    assert names(hops=1) == {"Atlas", "Alice", "Kafka"}
    assert names(edge_types="uses, relies on") == {"Atlas", "Kafka", "Java"}
    assert names(min_weight=0.6) == {"Atlas", "Alice"}
    assert names(edge_types=["uses"], as_of="2026-01-15") == {"Atlas", "Kafka", "Redis"}
    assert names(edge_types=["uses"], as_of="2026-02-01T00:00:00Z") == {"Atlas", "Kafka"}


@pytest.mark.parametrize("scorer", SCORERS)
def test_a_search_reaches_as_far_as_it_is_asked_to(chain, scorer):
    assert "Kafka depends on Java" not in found(chain, "Alice")
    assert "Atlas uses Kafka" not in found(chain, "Bob", hops=1, edge_types="mentors", graph_scorer=scorer)
    far = chain.search("Alice", hops=3, graph_scorer=scorer, explain=True).results
    assert "Alice" in far[0].content
    assert [list(hit.why.channels) for hit in far if "Java" in hit.content] == [["graph"]]


def test_graph_mode_and_hits_that_are_entities_or_relations(chain):
    assert found(chain, "Java", mode="graph")[:2] == ["Kafka depends on Java", "Atlas uses Kafka"]
    assert [hit.title for hit in chain.search("Java", granularity="entity").results] == [
        "Java",
        "Kafka",
        "Atlas",
    ]
    assert {hit.type for hit in chain.search("Java", granularity="all", limit=3).results} == {
        "episode",
        "entity",
        "relation",
    }
    assert chain.search("lentil soup", granularity="all").results == []
    assert chain.search("Java", granularity="all", folder="elsewhere").results == []


def test_communities_are_named_kept_current_and_widen_a_search(plain_kb):
    def crew(project, *people):
        return [{"text": f"{person} works on {project}"} for person in people]

    plain_kb.import_records(
        [
            *crew("Atlas", "Alice", "Bob", "Cleo", "Finn"),
            *crew("Sonar", "Wren", "Heron", "Puffin", "Tern"),
            {"text": "Cleo mentors Finn"},
            {"text": "Atlas calls Sonar"},
        ]
    )
    before = {each.name.split()[0]: each for each in plain_kb.graph.communities()}
    assert {name: len(each.member_ids) for name, each in before.items()} == {"Atlas": 5, "Sonar": 5}
    assert "Bob works on Atlas" not in found(plain_kb, "Alice", hops=1, edge_types="mentors")
    assert "Cleo mentors Finn" in found(
        plain_kb, "Alice", hops=1, edge_types="mentors", expand_communities=True
    )
    plain_kb.store("Dana works on Atlas")
    after = {each.id: each for each in plain_kb.graph.communities()}
    assert (len(after[before["Atlas"].id].member_ids), after[before["Sonar"].id]) == (6, before["Sonar"])
    for source in plain_kb.ls():
        plain_kb.forget(source.uri)
    assert (plain_kb.graph.communities(), plain_kb.stats().total_entities) == ([], 0)


def test_a_hub_gives_its_strongest_edges_at_a_cost_that_does_not_grow(plain_kb):
    def steps_to_walk():
        with plain_kb._context.db.read() as tx:
            hub, steps = plain_kb.graph.entity("Kafka").id, counting_steps(tx)
            traversal.walk(tx, {hub: 1}, 2, traversal.relations.holding_at(2**60))
            return steps()

    plain_kb.import_records([{"text": "Atlas uses Kafka"}, {"text": "Atlas is using Kafka"}])
    plain_kb.import_records({"text": f"svc{n} uses Kafka"} for n in range(100))
    with_few = steps_to_walk()
    plain_kb.import_records({"text": f"svc{n} uses Kafka"} for n in range(100, 2000))
    assert steps_to_walk() <= 1.2 * with_few
    around = plain_kb.graph.traverse("Kafka")
    assert (around.truncated, len(around.edges), around.nodes[1].name) == (
        True,
        traversal.MAX_EDGES_PER_NODE,
        "Atlas",
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"hops": 11}, "0 to 10"), ({"graph_scorer": "dfs"}, "bfs"), ({"min_weight": 2}, "0 to 1")],
)
def test_bad_options_name_their_cause(chain, options, cause):
    with pytest.raises(memex.InvalidInputError, match=cause):
        chain.graph.traverse("Alice", **options)
