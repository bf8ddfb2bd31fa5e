import pytest

pytestmark = [pytest.mark.frameworks, pytest.mark.anyio]
WREN = {"app_name": "kitchen", "user_id": "wren"}


@pytest.fixture
def service(plain_kb):
    from memex.integrations.adk import MemexMemoryService

    return MemexMemoryService(plain_kb)


def event(author, text, thought=None, **fields):
    from google.adk.events import Event
    from google.genai.types import Content, Part

    return Event(author=author, content=Content(parts=[Part(text=text, thought=thought)]), **fields)


def session(*events):
    from google.adk.sessions import Session

    return Session(id="1", events=list(events), **WREN)


async def found(service, query, **user):
    response = await service.search_memory(query=query, **WREN | user)
    return [(memory.author, memory.content.parts[0].text) for memory in response.memories]


async def test_each_event_is_kept_once_for_its_own_app_and_user(service, plain_kb):
    said = [event("user", "I keep bees", timestamp=1_700_000_000), event("cook", "Then use honey from bees")]
    hidden = [event("cook", "Of bees I think", thought=True), event("cook", "Then use bees", partial=True)]
    await service.add_session_to_memory(session(said[0]))
    await service.add_session_to_memory(session(*said, *hidden))
    await service.add_events_to_memory(events=said[:1], session_id="1", **WREN)
    assert await found(service, "I keep bees") == [
        ("user", "I keep bees"),
        ("assistant", said[1].content.parts[0].text),
    ]
    assert [turn.at.year for turn in plain_kb.scoped("apps", "kitchen", "users", "wren").ls()][1:] == [2023]
    for other in ({"user_id": "Wren"}, {"app_name": "garden"}, {"user_id": "wren/.."}):
        assert await found(service, "bees", **other) == []


async def test_a_rewound_turn_is_left_out(service):
    from google.adk.events import Event, EventActions

    rewind = Event(author="user", actions=EventActions(rewind_before_invocation_id="2"))
    turns = [event("user", f"I keep {pets}", invocation_id=n) for n, pets in (("1", "bees"), ("2", "wasps"))]
    await service.add_session_to_memory(session(*turns, rewind))
    assert await found(service, "keep") == [("user", "I keep bees")]


async def test_only_its_owner_deletes_a_memory_and_it_stays_deleted(service):
    from google.adk.memory.memory_entry import MemoryEntry

    talk = session(event("user", "I keep bees"))
    await service.add_session_to_memory(talk)
    [memory] = (await service.search_memory(query="bees", **WREN)).memories
    await service.add_memory(memories=[MemoryEntry(content=event("user", "Hives: 3").content)], **WREN)
    await service.delete_memory(memory_id=memory.id, **WREN | {"user_id": "ash"})
    assert await found(service, "bees") == [("user", "I keep bees"), (None, "Hives: 3")]
    await service.delete_memory(memory_id=memory.id, **WREN)
    await service.add_session_to_memory(talk)
    assert await found(service, "bees") == [(None, "Hives: 3")]


async def test_adks_own_commands_find_it_through_services_yaml(plain_kb, tmp_path):
    from google.adk.cli.service_registry import load_services_module
    from google.adk.cli.utils.service_factory import create_memory_service_from_options

    entry = "{scheme: memex, type: memory, class: memex.integrations.adk.MemexMemoryService}"
    (tmp_path / "services.yaml").write_text(f"services: [{entry}]")
    load_services_module(str(tmp_path))
    writer, reader = (
        create_memory_service_from_options(base_dir=tmp_path, memory_service_uri=uri)
        for uri in ("memex://", "memex://default")
    )
    await writer.add_session_to_memory(session(event("user", "I keep bees")))
    assert await found(reader, "bees") == [("user", "I keep bees")]
    assert plain_kb.folders() == {"apps/kitchen/users/wren": 1}
