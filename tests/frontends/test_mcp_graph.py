import pytest

from memex.text.tokens import count_tokens
from tests.frontends.mcp_client import connect
from tests.helpers import MEMEX, run_json
from tests.providers.server import error

pytestmark = pytest.mark.anyio
GRAPH = (*MEMEX, "mcp", "--tools", "graph")


@pytest.mark.parametrize("mode", ["2026-07-28", "legacy"])
async def test_every_graph_tool(kb, mode):
    async with connect(mode, command=GRAPH) as agent:
        called = set()

        async def call(tool, **arguments):
            called.add(f"memex_{tool}")
            return await agent(f"memex_{tool}", **arguments)

        made = (await call("kb_create", id="work", description="The day job", embed_provider="local"))["kb"]
        assert (made["name"], made["embed_config"]["provider"]) == ("work", "local")
        assert (await call("kb_get", kb="work"))["kb"] == (await call("kb_list"))["knowledge_bases"][0]

        job = (await call("store", kb="work", content="Alice works on Project Atlas", metadata={"n": 1}))[
            "job"
        ]
        counts = {
            "entities_created": 2,
            "entities_updated": 0,
            "relations_created": 1,
            "relations_strengthened": 0,
        }
        assert (job["status"], job["result"]) == ("completed", counts | {"episode_id": job["episode_id"]})
        await call("store", kb="work", content="Project Atlas uses Kafka", source="chat")
        hits = (await call("search", kb="work", query="who works on Atlas?"))["results"]
        assert ("Alice" in hits[0]["content"], {hit["type"] for hit in hits}) == (
            True,
            {"episode", "entity", "relation"},
        )

        [alice] = (await call("entities", kb="work", name="ali"))["entities"]
        assert (await call("entity_get", kb="work", id=alice["id"]))["entity"]["type"] == "person"
        [relation] = (await call("relations", kb="work", entity_id=alice["id"]))["relations"]
        assert (relation["source_id"], relation["episode_id"], relation["weight"]) == (
            alice["id"],
            job["episode_id"],
            0.5,
        )
        nodes = (await call("graph_traverse", kb="work", entity_id=alice["id"]))["subgraph"]["nodes"]
        assert [(node["name"], node["distance"]) for node in nodes] == [
            ("Alice", 0),
            ("Project Atlas", 1),
            ("Kafka", 2),
        ]
        assert "Kafka" not in (
            await call("graph_traverse", kb="work", entity_id="Alice", edge_types="works_on", format="text")
        )["text"].replace("uses Kafka", "")
        assert len((await call("community_list", kb="work"))["communities"][0]["member_ids"]) == 3
        episode = (await call("episode_get", kb="work", id=job["episode_id"]))["episode"]
        assert (episode["source"], episode["metadata"]) == ("mcp", {"n": 1})
        assert [each["source"] for each in (await call("episode_list", kb="work"))["episodes"]] == [
            "chat",
            "mcp",
        ]

        await call("feedback_record", kb="work", content="Too wordy", topic="style", correction="Be brief")
        assert (await call("feedback_search", kb="work", query="wordy"))["feedback"][0][
            "correction"
        ] == "Be brief"
        assert (await call("feedback_stats", kb="work"))["stats"] == {
            "kb_id": "work",
            "total_count": 1,
            "topic_counts": {"style": 1},
        }

        assert (await call("lifecycle_decay", kb="work"))["updated"] > 0
        assert (await call("lifecycle_prune", kb="work"))["pruned"] == 0
        assert (await call("lifecycle_consolidate", kb="work"))["result"]["pairs"] == []
        assert (await call("stats", kb="work"))["stats"]["last_decay_run"]

        assert (await call("delete", kb="work", id=relation["id"], type="relation"))["deleted"]
        assert "invalid_at" in (await call("relation_get", kb="work", id=relation["id"]))["relation"]
        await call("delete", kb="work", id=job["episode_id"], type="episode")
        stats = (await call("stats"))["stats"]
        assert (stats["total_episodes"], stats["total_entities"], stats["total_relations"]) == (1, 2, 1)
        assert (await call("job_get", id=job["id"]))["job"] in (await call("job_list", status="completed"))[
            "jobs"
        ]
        await call("kb_delete", kb="work")
        assert {tool.name for tool in (await agent.client.list_tools()).tools} - called == {"memex_job_retry"}
    run_json("kb", "restore", "work")
    assert run_json("stats", "--kb", "work")["total_relations"] == 1


async def test_a_failed_provider_shows_in_the_job_which_can_be_retried(plain_kb, chat_server):
    plain_kb.use_llm(chat_server.llm)
    plain_kb.set_key("openai", "sk-revoked", base_url=chat_server.url)
    chat_server.script(error(401), {"relations": []})
    async with connect(command=GRAPH) as agent:
        job = (await agent("memex_store", kb="default", content="Something only a model could read"))["job"]
        assert (job["status"], "401" in job["error"]) == ("failed", True)
        assert (await agent("memex_episode_get", kb="default", id=job["episode_id"]))["episode"][
            "content"
        ].startswith("Something")
        assert (await agent("memex_job_retry", id=job["id"]))["job"]["status"] == "completed"


async def test_a_tool_cannot_remove_the_users_records_or_name_an_address(plain_kb, dead_url):
    plain_kb.store("Alice works on Project Atlas")
    [relation] = plain_kb.graph.relations()
    async with connect(command=GRAPH) as agent:
        for kind, record in [
            ("relation", relation.id),
            ("entity", relation.source_id),
            ("episode", relation.episode_id),
        ]:
            assert "agent cannot" in await agent.error("memex_delete", kb="default", id=record, type=kind)
        assert "only the user" in await agent.error(
            "memex_kb_create", id="x", llm_provider="openai", llm_model=f"m@{dead_url}"
        )


@pytest.mark.long
async def test_explore_and_lists_keep_to_a_budget(plain_kb):
    plain_kb.import_records({"text": f"svc{n} uses Kafka. " + "It is busy. " * 30} for n in range(300))
    plain_kb.import_records(
        {"text": f"Remark {n}", "kind": "feedback", "metadata": {"topic": f"t{n}"}} for n in range(110)
    )
    plain_kb.feedback.record("Wordy: " + "it went on. " * 3000)
    async with connect(command=(*MEMEX, "mcp", "--tools", "core,graph")) as agent:
        around = await agent("explore", entity="kafka")
        assert (around["truncated"], count_tokens(agent.last_text) <= 2000) == (True, True)
        neighbour = around["neighbours"][0]
        assert (await agent("read", uri=neighbour["evidence"][0]))["content"].startswith(
            neighbour["relation"]
        )
        assert (await agent("read", uri=neighbour["uri"]))["content"] == neighbour["relation"]
        assert (await agent.resource(around["entity"]["uri"])).startswith("Context from knowledge graph:")
        page = await agent("memex_relations", kb="default", limit=300)
        assert (page["next_offset"], count_tokens(agent.last_text) <= 8100) == (len(page["relations"]), True)
        [wordy] = (await agent("memex_feedback_search", kb="default", query="wordy"))["feedback"]
        assert wordy["content"].endswith("[cut short]")
        counts = (await agent("memex_feedback_stats", kb="default"))["stats"]
        assert (counts["total_count"], counts["topics_left_out"]) == (111, 11)
