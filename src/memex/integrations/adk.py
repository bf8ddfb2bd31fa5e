"""The memory service of Google's Agent Development Kit, kept in a knowledge base."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from memex.api import memex
from memex.api.knowledge_base import KnowledgeBase
from memex.domain.errors import InvalidInputError, NotFoundError
from memex.domain.records import Recollection

try:
    from google.adk.events import Event, get_active_events
    from google.adk.memory.base_memory_service import BaseMemoryService, SearchMemoryResponse
    from google.adk.memory.memory_entry import MemoryEntry
    from google.adk.sessions import Session
    from google.genai import types
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "MemexMemoryService needs the adk extra; run: pip install 'memex-memory[adk]'", name=error.name
    ) from error


class MemexMemoryService(BaseMemoryService):
    """Keeps each user of each app in the scope `kb.scoped("apps", app_name, "users", user_id)`.

    Through `services.yaml`, ADK gives a `uri` in place of `kb`: `memex://` or `memex://KB`, in the place that
    the settings name. It also gives `agents_dir`, which is not used.
    """

    def __init__(
        self, kb: KnowledgeBase | None = None, *, uri: str | None = None, agents_dir: str | None = None
    ) -> None:
        if (kb is None) == (uri is None):
            raise InvalidInputError("give either a knowledge base or a uri such as memex://default")
        self._kb = kb or memex.open().kb((uri or "").partition(":")[2].strip("/") or None)

    async def add_session_to_memory(self, session: Session) -> None:
        await self.add_events_to_memory(
            app_name=session.app_name, user_id=session.user_id, events=session.events, session_id=session.id
        )

    async def add_events_to_memory(
        self,
        *,
        app_name: str,
        user_id: str,
        events: Sequence[Event],
        session_id: str | None = None,
        custom_metadata: Mapping[str, object] | None = None,
    ) -> None:
        """Store the words of the events that are new, complete and not rewound."""
        messages = [
            {
                "role": "user" if event.author == "user" else "assistant",
                "parts": event.content.parts,
                "turn_id": event.id,
                "at": datetime.fromtimestamp(event.timestamp, UTC),
            }
            for event in get_active_events(list(events))
            if event.content and not event.partial
        ]
        await self._scope(app_name, user_id).chat.aadd(messages, conversation=session_id)

    async def add_memory(
        self,
        *,
        app_name: str,
        user_id: str,
        memories: Sequence[MemoryEntry],
        custom_metadata: Mapping[str, object] | None = None,
    ) -> None:
        store = self._scope(app_name, user_id).store
        for memory in memories:
            text = "\n\n".join(part.text or "" for part in memory.content.parts or () if not part.thought)
            metadata = {**(custom_metadata or {}), **memory.custom_metadata}
            await asyncio.to_thread(
                store, text.strip(), at=memory.timestamp, metadata=metadata, trust="agent"
            )

    async def search_memory(self, *, app_name: str, user_id: str, query: str) -> SearchMemoryResponse:
        found = await asyncio.to_thread(self._scope(app_name, user_id).chat.recall, query)
        return SearchMemoryResponse(memories=list(map(_as_entry, found)))

    async def delete_memory(self, *, app_name: str, user_id: str, memory_id: str | None = None) -> None:
        """Erase one memory for good. As in ADK's own service, an unknown id changes nothing."""
        if memory_id:
            with suppress(NotFoundError):
                await asyncio.to_thread(self._scope(app_name, user_id).delete, memory_id)

    def _scope(self, app_name: str, user_id: str) -> KnowledgeBase:
        return self._kb.scoped("apps", app_name, "users", user_id)


def _as_entry(memory: Recollection) -> MemoryEntry:
    """ADK shows the model only the time, author and text, so a caveat goes into the text."""
    text = f"{memory.content} ({memory.caveat})" if memory.caveat else memory.content
    role = "model" if memory.speaker == "assistant" else "user"
    return MemoryEntry(
        id=memory.uri,
        content=types.Content(role=role, parts=[types.Part(text=text)]),
        author=memory.speaker,
        timestamp=memory.at.isoformat(timespec="seconds"),
    )
