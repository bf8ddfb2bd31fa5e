"""The OpenAI Agents SDK with Memex. It needs: pip install memex-memory openai-agents"""

import asyncio

from agents import Agent, Runner, set_tracing_disabled
from agents.testing import ModelStep, ScriptedModel, assistant_message

import memex

set_tracing_disabled(True)
# A stand-in that repeats its instructions. Name your model in its place.
model = ScriptedModel([ModelStep.respond(lambda call: [assistant_message(call.system_instructions)])] * 3)


async def answer(kb, user, said):
    chat = kb.scoped("users", user).chat
    agent = Agent(name="Cook", model=model, instructions=f"Help with meals.\n{await chat.acontext(said)}")
    result = await Runner.run(agent, said)
    await chat.aadd(result.to_input_list())
    return result.final_output


with memex.open("example-memory") as mx:
    for user, said in [("wren", "I'm vegetarian"), ("wren", "Suggest a dinner"), ("ash", "Suggest a dinner")]:
        print(f"{user}: {asyncio.run(answer(mx.kb(), user, said))!r}")
