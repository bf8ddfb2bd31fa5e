"""LangGraph with Memex as its store. It needs: pip install 'memex-memory[langgraph]'"""

from uuid import uuid4

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.runtime import Runtime

import memex
from memex.integrations.langgraph import MemexStore

# A stand-in that repeats its instructions. Put your chat model here.
model = RunnableLambda(lambda messages: AIMessage(messages[0][1]))


def answer(state: MessagesState, runtime: Runtime) -> dict:
    namespace, said = ("users", runtime.context["user_id"]), state["messages"][-1].text
    known = [item.value["text"] for item in runtime.store.search(namespace, query=said, limit=5)]
    reply = model.invoke([("system", f"The user once said: {known}"), *state["messages"]])
    runtime.store.put(namespace, str(uuid4()), {"text": said})
    return {"messages": [reply]}


with memex.open("example-memory") as mx:
    graph = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer")
    agent = graph.compile(store=MemexStore(mx.kb()))
    for user, said in [("wren", "I'm vegetarian"), ("wren", "Suggest a dinner"), ("ash", "Suggest a dinner")]:
        state = agent.invoke({"messages": [("user", said)]}, context={"user_id": user})
        print(f"{user}: {state['messages'][-1].text!r}")
