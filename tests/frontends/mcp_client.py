"""A real MCP client against `memex mcp` over stdio."""

import json
import os
import re
from contextlib import asynccontextmanager

from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult, ListRootsResult, Root

from tests.helpers import MEMEX


class Agent:
    def __init__(self, client):
        self.client = client

    async def __call__(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert not result.is_error, result.content[0].text
        assert json.loads(result.content[0].text) == result.structured_content
        self.last_text = result.content[0].text
        assert not re.search(r'"\d{4}-\d\d-\d\d[T ][\d:.]+"', self.last_text), "a time without its zone"
        return result.structured_content

    async def error(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error
        return result.content[0].text

    async def found(self, query, **arguments):
        return [hit["content"] for hit in (await self("search", query=query, **arguments))["results"]]

    async def resource(self, uri):
        return (await self.client.read_resource(uri)).contents[0].text


@asynccontextmanager
async def connect(mode="legacy", human=None, command=(*MEMEX, "mcp"), roots=None):
    """`human` is the list of answers that the user will give, in turn. `roots` lists directories."""

    async def answer(_context, _request):
        action, approve = human.pop(0)
        approve = approve() if callable(approve) else approve
        return ElicitResult(action=action, content={"approve": approve} if action == "accept" else None)

    async def list_roots(_context):
        return ListRootsResult(roots=[Root(uri=root.as_uri()) for root in roots])

    server = StdioServerParameters(command=command[0], args=list(command[1:]), env=dict(os.environ))
    async with Client(
        server,
        mode=mode,
        elicitation_callback=None if human is None else answer,
        list_roots_callback=None if roots is None else list_roots,
    ) as client:
        yield Agent(client)
