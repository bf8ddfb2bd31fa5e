"""Google's ADK with Memex as its memory. It needs: pip install 'memex-memory[adk]'"""

import asyncio

from google.adk.agents import LlmAgent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.adk.tools import preload_memory
from google.genai import types

import memex
from memex.integrations.adk import MemexMemoryService


class StandIn(BaseLlm):
    """Repeats what it is given. Name your model in its place."""

    async def generate_content_async(self, llm_request, stream=False):
        given = [part.text for content in llm_request.contents for part in content.parts]
        yield LlmResponse(content=types.ModelContent(f"I was given {given}"))


async def remember(callback_context):
    await callback_context.add_session_to_memory()


async def main(kb):
    agent = LlmAgent(
        name="cook", model=StandIn(model="stand-in"), tools=[preload_memory], after_agent_callback=remember
    )
    sessions = InMemorySessionService()
    runner = Runner(
        app_name="kitchen", agent=agent, session_service=sessions, memory_service=MemexMemoryService(kb)
    )
    for user, said in [("wren", "I'm vegetarian"), ("wren", "Suggest a dinner"), ("ash", "Suggest a dinner")]:
        session = await sessions.create_session(app_name="kitchen", user_id=user)
        message = types.UserContent(said)
        async for event in runner.run_async(user_id=user, session_id=session.id, new_message=message):
            if event.content:
                print(f"{user}: {event.content.parts[0].text!r}")


with memex.open("example-memory") as mx:
    asyncio.run(main(mx.kb()))
