from dataclasses import fields

import pytest

import memex
from memex.domain.scope import FILTERS, Filters, Scope
from tests.helpers import found


@pytest.mark.parametrize("mode", ["keyword", "semantic"])
@pytest.mark.long
def test_filters_apply_before_the_limit(mx, mode):
    kb = mx.create_kb("fast", model="minilm")
    kb.import_records({"text": f"deploy {n}", "folder": "work/api"} for n in range(2000))
    wanted = {"We deploy the garden robot on Sundays", "A deploy of the kite tracker failed"}
    kb.import_records({"text": text, "folder": "hobby/api"} for text in wanted)
    assert set(found(kb, "deploy", folder="hobby", mode=mode, limit=2)) == wanted


def test_the_table_of_filters_matches_their_types():
    assert {spec.name for spec in FILTERS} == set(Filters.__annotations__)
    not_filters = {"now", "open_vaults", "checked_out", "searched_only", "unscoped_only"}
    assert {spec.field for spec in FILTERS} == {field.name for field in fields(Scope)} - not_filters


def test_each_filter(plain_kb):
    plain_kb.import_records(
        [
            {
                "text": "note one",
                "uri": "1",
                "folder": "work",
                "tags": ["Ops", "db"],
                "at": "2026-01-10T15:00Z",
            },
            {
                "text": "note two",
                "uri": "2",
                "folder": "work/api",
                "tags": ["ops"],
                "at": "2026-02-10",
                "title": "T",
            },
            {"text": "note three", "uri": "3", "folder": "workshop", "at": "2026-03-10"},
            {"text": "note four", "uri": "4", "folder": "w%", "at": "2026-03-11"},
        ]
    )
    fifth = plain_kb.ingest("note five", uri="5", library="net", at="2026-04-10", kind="note", trust="agent")
    for filters, expected in [
        ({"folder": "work"}, "12"),
        ({"folder": "Work"}, ""),
        ({"folder": "w%"}, "4"),
        ({"folder": ["work/api", "/"]}, "25"),
        ({"tags": "OPS"}, "12"),
        ({"tags": ["ops", "db"]}, "1"),
        ({"kind": "doc"}, "2"),
        ({"kind": "note"}, "1345"),
        ({"source": ["3", fifth.uri]}, "35"),
        ({"library": "net"}, "5"),
        ({"date_from": "2026-02-10", "date_to": "2026-03-10"}, "23"),
        ({"date_to": "2026-01-10"}, "1"),
        ({"as_of": "2026-02-15"}, "12"),
        ({"min_trust": "user"}, "1234"),
        ({"trust": "agent"}, "5"),
        ({"exclude_ids": [fifth.uri]}, "1234"),
    ]:
        assert (
            "".join(sorted(hit.source_uri for hit in plain_kb.search("note", **filters).results)) == expected
        ), filters
        assert "".join(sorted(source.source_uri for source in plain_kb.ls(**filters))) == expected, filters


def test_a_long_document_does_not_crowd_out_the_rest(plain_kb):
    plain_kb.ingest("\n".join(f"## Part {n}\nkelp kelp" for n in range(300)))
    plain_kb.store("Some kelp washed up")
    assert len(found(plain_kb, "kelp")) == 2
    assert len(found(plain_kb, "kelp", granularity="chunk", limit=25)) == 25


def test_knowledge_bases_are_apart(no_model):
    with memex.open() as mx:
        mx.create_kb("work").store("The cache lives in Redis")
        assert found(mx.kb(), "redis") == []
        assert [hit.kb_id for hit in mx.kb("WORK").search("redis").results] == ["work"]
