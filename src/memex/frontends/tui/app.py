"""The application: it holds the open knowledge bases and shows the first screen."""

from typing import ClassVar

from textual.app import App

from memex.api.memex import Memex
from memex.domain.settings import Settings
from memex.frontends.tui.browser import Browser
from memex.frontends.tui.text import THEME


class MemexApp(App[None]):
    CSS_PATH = "style.tcss"
    TITLE = "Memex"
    ENABLE_COMMAND_PALETTE: ClassVar[bool] = False

    def __init__(self, mx: Memex, reader: Memex, kb_id: str) -> None:
        """The inspector reads through `reader`, so that passing over a record does not count as using it."""
        super().__init__()
        self._browser = Browser(mx, reader, kb_id)
        self.register_theme(THEME)
        self.theme = THEME.name

    def get_default_screen(self) -> Browser:
        return self._browser


def run(settings: Settings) -> None:
    with (
        Memex(settings, channel="tui", serving=True) as mx,
        Memex(settings, channel="tui", read_only=True) as reader,
    ):
        MemexApp(mx, reader, settings.kb).run()
