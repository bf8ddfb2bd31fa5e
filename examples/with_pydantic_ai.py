"""Pydantic AI with Memex. It needs: pip install memex-memory pydantic-ai-slim"""

import asyncio

from pydantic_ai import Agent, ModelResponse, RunContext, TextPart
from pydantic_ai.models.function import FunctionModel

import memex

# A stand-in that repeats its instructions. Name your model in its place.
model = FunctionModel(lambda messages, info: ModelResponse(parts=[TextPart(info.instructions)]))
agent = Agent(model, instructions="Help with meals.", deps_type=memex.KnowledgeBase)


@agent.instructions
async def memories(run: RunContext[memex.KnowledgeBase]) -> str:
    return await run.deps.chat.acontext(run.prompt)


async def answer(kb, user, said):
    scope = kb.scoped("users", user)
    result = await agent.run(said, deps=scope)
    await scope.chat.aadd([("user", said), ("assistant", result.output)])
    return result.output


with memex.open("example-memory") as mx:
    for user, said in [("wren", "I'm vegetarian"), ("wren", "Suggest a dinner"), ("ash", "Suggest a dinner")]:
        print(f"{user}: {asyncio.run(answer(mx.kb(), user, said))!r}")
