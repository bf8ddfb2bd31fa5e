import json

import pytest

from memex.frontends.cli.app import run as run_here
from tests.frontends.mcp_client import connect
from tests.helpers import MEMEX, run, start_python


@pytest.fixture
def cli(capsys):
    def call(*arguments, code=0):
        with pytest.raises(SystemExit) as ended:
            run_here(list(arguments))
        output = capsys.readouterr()
        assert ended.value.code == code, output.err
        return json.loads(output.out) if "--json" in arguments else output.out + output.err

    return call


def test_the_commands(cli, note, wait):
    uri, _ = note("Build 41 took 90 s"), note("Build 42 took 95 s")
    note("The kiln is cleaned every night", trust="user")
    note("The kiln gets cleaned each night", trust="user")
    assert "Merged 1 duplicate" in cli("consolidate")
    assert "Updated 3 of 3" in cli("decay")
    assert cli("read", uri, "--json")["strength"]["interference"] == 0.3
    assert "related" in cli("read", uri, "--links")
    assert "link" in cli("search", "took 90", "--expand-graph", "--explain")
    wait(10_000)
    assert "Would archive" in cli("prune", "--dry-run")
    assert "--yes" in cli("prune", "--delete", code=1)
    assert "idle for" in cli("prune", "--threshold", "0.1")
    assert uri in cli("prune", "ls")
    assert "Would restore" in cli("prune", "--dry-run", "restore", uri)
    assert "Restored" in cli("prune", "restore", "--all")
    wait(10_000)
    assert cli("prune", "--delete", "--yes", "--json")["deleted"] == 2
    assert cli("stats", "--json")["last_decay_run"]


@pytest.mark.anyio
async def test_an_agent_archives_and_merges_only_what_agents_wrote(plain_kb, note):
    for trust in ("agent", "user"):
        note("The kiln is cleaned every night", trust=trust, folder=trust)
        note("The kiln gets cleaned each night", trust=trust, folder=trust)
    async with connect(command=(*MEMEX, "mcp", "--tools", "graph,journal")) as agent:
        planned = (await agent("memex_lifecycle_consolidate", kb="default", dry_run=True))["result"]
        done = await agent("consolidate")
        assert (done["merged"], done["pairs"]) == (1, planned["pairs"])
        assert "from 0 to 1" in await agent.error("memex_lifecycle_prune", kb="default", threshold=2)
        assert (await agent("memex_lifecycle_prune", kb="default", threshold=1))["pruned"] == 1
        assert (await agent("memex_lifecycle_decay", kb="default"))["updated"] == 2
    assert [source.trust for source in plain_kb.ls()] == ["user", "user"]


def test_what_a_hook_injects_is_used(plain_kb, note):
    uri = note("The kiln thermostat sticks in winter")
    assert "winter" in run("hook", "prompt", stdin=b"why does the kiln thermostat stick?").stdout
    assert run("status").returncode == 0  # Any command stores what the hook spooled.
    assert plain_kb.upkeep.strength(uri).uses == 1


def test_upkeep_by_keywords_does_not_load_numpy(no_model):
    code = (
        "import memex, sys\n"
        "kb = memex.open().kb()\n"
        "kb.store('Billing uses Redis'); kb.store('Billing also uses Redis'); kb.store('Bills use Kafka')\n"
        "kb.upkeep.consolidate(); kb.upkeep.run(); kb.search('Redis', expand_graph=True)\n"
        "print('numpy' in sys.modules)"
    )
    assert start_python(code).communicate() == ("False\n", "")
