"""The commands with which an editor starts Memex. An editor lacks this shell's PATH and variables."""

import os
import re
import shlex
import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import NamedTuple

from memex.domain import db_urls
from memex.domain.errors import InvalidInputError
from memex.domain.setting_files import path_of
from memex.domain.settings import Settings

# The environments that uvx and `pipx run` make for one use, and later delete.
_THROWAWAY_INSTALL = re.compile(
    r"[/\\](?:archive-v\d+|environments-v\d+|\.cache[/\\]pipx|pipx[/\\]\.?[Cc]ache|Caches[/\\]pipx)[/\\]"
)
_OUR_HOOK = re.compile(r"""(?:^|[/\\\s"'])memex(?:\.exe)?["']? hook --agent [\w-]+""", re.IGNORECASE)
_HOOK_FLAGS = ("kb", "db", "home")
_PLAIN_WORD = re.compile(r"[\w./:=-]+")


class Launch(NamedTuple):
    """How an editor should start Memex.

    `places` holds the knowledge base and folders that were chosen by a flag or a variable. They must be
    written into the command, since the editor would not know of them.
    """

    program: list[str]
    places: dict[str, str]

    @classmethod
    def of(cls, settings: Settings) -> "Launch":
        values = {
            "kb": settings.kb,
            "db": settings.db_place,
            "models": str(path_of(settings.models)),
            "vaults": os.pathsep.join(str(path_of(vault)) for vault in settings.vaults),
        }
        not_from_files = [key for key, origin in settings.origins.items() if not origin.endswith(".toml")]
        places = {key: value for key, value in values.items() if key in not_from_files}
        if os.environ.get("MEMEX_HOME"):
            places["home"] = str(settings.home)
        return cls(_program(), places)

    def refuse_password(self) -> None:
        """Raise if the database URL has a password.

        An editor's settings get committed, and a hook's command shows in the list of processes.
        """
        if db_urls.has_password(self.places.get("db", "")):
            raise InvalidInputError(
                "the database's password would be written into the editor's settings;"
                " keep the URL in Memex's own instead, with: memex config set db URL"
            )

    @property
    def is_temporary(self) -> bool:
        return Path(self.program[0]).is_relative_to(tempfile.gettempdir())

    @property
    def environment(self) -> dict[str, str]:
        return {f"MEMEX_{key.upper()}": value for key, value in self.places.items()}

    def hook_words(self, agent: str) -> list[str]:
        flags = [
            word for key, value in self.places.items() if key in _HOOK_FLAGS for word in (f"--{key}", value)
        ]
        return [*self.program, "hook", "--agent", agent, *flags]

    def hook(self, agent: str, windows: bool, powershell: bool) -> str:
        """Return the hook's command as a line for the editor's shell."""
        words = self.hook_words(agent)
        if not windows:
            return shlex.join(words)
        # Forward slashes and double quotes suit Git Bash, cmd and PowerShell alike.
        words = [word.replace("\\", "/") for word in words]
        line = " ".join(word if _PLAIN_WORD.fullmatch(word) else f'"{word}"' for word in words)
        return f"& {line}" if powershell and line.startswith('"') else line


def is_our_hook(command: object) -> bool:
    return isinstance(command, str) and bool(_OUR_HOOK.search(command))


def is_our_server(entry: object) -> bool:
    """True if an MCP server entry runs `memex mcp`."""
    arguments = entry.get("args") if isinstance(entry, dict) else None
    if not isinstance(entry, dict) or not isinstance(arguments, list) or "mcp" not in arguments:
        return False
    before = [entry.get("command"), *arguments[: arguments.index("mcp")]]
    return any(re.search(r"(?i)(?:^|[/\\])memex(?:\.exe)?$", str(word)) for word in before)


def _program() -> list[str]:
    """Return the command that runs this installation of Memex.

    A link on the PATH survives an upgrade, so it is preferred if it leads to this installation.
    """
    installed = shutil.which("memex", path=sysconfig.get_path("scripts"))
    if Path(sys.argv[0]).stem == "memex":
        installed = shutil.which(sys.argv[0]) or installed
    on_path = shutil.which("memex")
    found = on_path if on_path and installed and Path(on_path).samefile(installed) else installed
    # An editor starts it in a project, and without -P a folder there named memex would be run instead.
    program = [str(Path(found).absolute())] if found else [sys.executable, "-P", "-m", "memex"]
    if _THROWAWAY_INSTALL.search(program[0]):
        raise InvalidInputError(
            f"{program[0]} will be deleted with its cache, so no editor can rely on it; "
            "install Memex for good, with uv tool install or pipx install"
        )
    return program
