"""Driving the terminal UI with keys, and reading its screen."""

import asyncio
from contextlib import asynccontextmanager

from memex.api.memex import Memex
from memex.domain import settings
from memex.frontends.tui.app import MemexApp


class Terminal:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    async def press(self, *keys):
        """And wait for all the work that each one starts."""
        for key in keys:
            await self.pilot.press(key)
            await self.settle()

    async def answer(self, *answers):
        for answer in answers:
            self.app.focused.value = answer
            await self.press("enter")

    async def settle(self):
        await self.pilot.pause()
        while any(not worker.is_finished for worker in self.app.workers):
            await asyncio.sleep(0.02)
            await self.pilot.pause()

    def segments(self):
        return [segment for strip in self.app.screen._compositor.render_strips() for segment in strip]

    @property
    def text(self):
        return "".join(segment.text for segment in self.segments())


@asynccontextmanager
async def terminal(kb_id="default", size=(150, 40)):
    with (
        Memex(settings.load(), channel="tui") as mx,
        Memex(settings.load(), channel="tui", read_only=True) as reader,
    ):
        async with MemexApp(mx, reader, kb_id).run_test(size=size) as pilot:
            opened = Terminal(pilot)
            await opened.settle()
            yield opened
