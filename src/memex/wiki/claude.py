"""The runner that starts Claude Code, headless, on a staged copy."""

import json
import logging
import os
import posixpath
import re
import shutil
import subprocess
from pathlib import Path

from memex.domain.loose_json import Object, object_in, objects_in, text_in
from memex.models.agents import claude_code, processes
from memex.models.agents.call import last_words
from memex.models.agents.processes import Ended
from memex.storage import wikis
from memex.wiki import errors, options, sandbox, staging
from memex.wiki.errors import JobError
from memex.wiki.folder import Folder, text_of_file
from memex.wiki.options import KEY_FILE, LOGIN_FILE, READING_TOOLS, WRITING_TOOLS
from memex.wiki.pages import is_raw
from memex.wiki.site import Site
from memex.wiki.task import Task, Work

_CERTIFICATE_VARIABLES = ("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE")
_INHERITED_VARIABLES = (
    "LANG",
    "LC_ALL",
    "TZ",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    *_CERTIFICATE_VARIABLES,
)
# What a program needs in order to start on Windows.
_WINDOWS_VARIABLES = ("SYSTEMROOT", "COMSPEC", "PATHEXT", "TEMP", "TMP", "CLAUDE_CODE_GIT_BASH_PATH")
_EDITING_TOOLS = (*WRITING_TOOLS, "NotebookEdit")
# The files that may hold a secret. The rest of .claude is readable, since large tool results are saved there.
_PRIVATE_FILES = (".claude/.*", ".claude/*.json", ".claude/backups/**", ".claude.json", "//proc/**")
_SAVED_RESULT = re.compile(r"\.claude/projects/.+/tool-results(?:/.*)?")
_MIN_KEY_LENGTH = 16

log = logging.getLogger(__name__)


def run(site: Site, task: Task, model: str | None) -> Work:
    """Run Claude Code on a copy of the wiki, and return what it wrote. Raise if that fails the checks."""
    folder, settings = site.folder, site.settings
    program, is_sandboxed = prepare(site)
    with staging.staged(folder, task.pages) as stage:
        stage.fill(task.index)
        (stage.workspace / ".claude").mkdir(mode=0o700)
        home, command = str(stage.workspace), [str(program)]
        if is_sandboxed:
            home, readable = (
                sandbox.WORKSPACE,
                list(filter(None, map(os.environ.get, _CERTIFICATE_VARIABLES))),
            )
            hidden = [Path.home(), settings.home, settings.db_folder, folder.root.parent]
            command = sandbox.command(
                program, stage.workspace, stage.raw, writes=task.writes, readable=readable, hidden=hidden
            )
        command += _flags(site, task, model, stage.workspace)
        environment = _environment(folder, home, is_sandboxed)
        try:
            ended = processes.run(
                command, f"{task.rules}\n{task.request}", stage.workspace, environment, settings.wiki_timeout
            )
        except subprocess.TimeoutExpired:
            raise errors.timed_out(settings.wiki_timeout) from None
        work = Work(stage.written(), _answer(site, ended, home))
    if problems := _leaks(folder, work) or task.problems(work.written, work.answer):
        raise errors.refused(problems)
    return work


def prepare(site: Site) -> tuple[Path, bool]:
    """Return the program, and whether it gets a sandbox. Another user's wiki never runs without one."""
    if not (program := shutil.which("claude")):
        raise JobError("Claude Code is not installed: there is no claude on the PATH")
    if (site.folder.credentials / LOGIN_FILE).is_file():
        raise JobError(f"{options.NO_COPIED_LOGIN} {site.folder.id}")
    if reason := sandbox.obstacle():
        with site.db.read() as tx:
            is_shared = wikis.owner(tx).uid is not None
        if is_shared or not site.settings.wiki_unsandboxed:
            hint = "" if is_shared else "; to run it all the same: memex config set wiki_unsandboxed true"
            raise JobError(f"Claude Code can have no sandbox here ({reason}){hint}")
        log.warning("Claude Code runs without a sandbox (%s)", reason)
    return Path(program).absolute(), not reason


def _flags(site: Site, task: Task, model: str | None, workspace: Path) -> list[str]:
    """Return the program's flags.

    Only an ingest gets optional tools and servers: other jobs use just the wiki.
    """
    optional = options.allowed_tools(site.folder) if task.looks_outside else []
    servers = _mcp_servers(site.folder) if task.looks_outside else {}
    writing = WRITING_TOOLS if task.writes else ()
    tools = [READING_TOOLS[0], *writing, *READING_TOOLS[1:], *optional]
    allowed = ["Edit(wiki/**)" if task.writes else "Read(wiki/**)"]
    allowed += [tool for tool in optional if tool not in _EDITING_TOOLS] + [
        f"mcp__{name}" for name in servers
    ]
    denied = [f"{tool}({path})" for path in _PRIVATE_FILES for tool in ("Read", "Edit")]
    denied += ["Edit(.claude/**)", "Edit(wiki/raw/**)"]
    flags = ["-p", "--output-format", "json", "--tools", ",".join(tools)]
    flags += ["--allowedTools", ",".join(allowed), "--disallowedTools", ",".join(denied)]
    flags += ["--permission-mode", "dontAsk", "--no-session-persistence"]
    flags += ["--max-turns", str(site.settings.wiki_turns), *(["--model", model] if model else [])]
    if not servers:  # Not --strict-mcp-config too: with it, Claude Code exits on a managed machine.
        return [*flags, "--safe-mode"]
    # Safe mode would switch these off too. The workspace and the home hold no settings for it to ignore.
    (workspace / ".claude" / "mcp.json").write_text(json.dumps({"mcpServers": servers}), "utf-8")
    return [*flags, "--strict-mcp-config", "--mcp-config", ".claude/mcp.json"]


def _mcp_servers(folder: Folder) -> Object:
    """Return the MCP servers that the wiki's owner has configured."""
    if not (file := folder.tools / "mcp.json").is_file():
        return {}
    servers = object_in(text_of_file(file).strip()).get("mcpServers")
    if not isinstance(servers, dict):
        raise JobError(f'{file} is not JSON of the form {{"mcpServers": {{...}}}}')
    return servers


def _environment(folder: Folder, home: str, is_sandboxed: bool) -> dict[str, str]:
    """Return the agent's environment. It has this wiki's credentials or none, and no key of the user's."""
    inherited = _INHERITED_VARIABLES + _WINDOWS_VARIABLES if os.name == "nt" else _INHERITED_VARIABLES
    environment = {name: value for name, value in os.environ.items() if name.upper() in inherited}
    environment |= {
        "PATH": sandbox.SEARCH_PATH if is_sandboxed else os.environ.get("PATH", os.defpath),
        "HOME": home,
        "USERPROFILE": home,
        "CLAUDE_CONFIG_DIR": f"{home}/.claude",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        # Without safe mode, it would obey the CLAUDE.md of the user's home, or a page of that name.
        "CLAUDE_CODE_DISABLE_CLAUDE_MDS": "1",
        "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
        "MEMEX_HOOKS": "off",
    }
    if key := text_of_file(folder.credentials / KEY_FILE).strip():
        environment["CLAUDE_CODE_OAUTH_TOKEN" if key.startswith("sk-ant-oat") else "ANTHROPIC_API_KEY"] = key
    return environment


def _answer(site: Site, ended: Ended, home: str) -> str:
    """Return the agent's final reply, or raise with why it failed."""
    result = claude_code.result_of(ended)
    if violations := _access_violations(result, home):
        raise errors.refused(violations)
    if result.get("subtype") == "error_max_turns":
        raise errors.out_of_turns(site.settings.wiki_turns)
    if claude_code.has_succeeded(ended, result):
        return text_in(result, "result")
    message = last_words(claude_code.complaint(ended, result))
    if any(word in message.lower() for word in ("login", "logged in", "api key", "authenticat", "oauth")):
        message += f"; run: memex wiki login {site.folder.id}"
    if result.get("type") == "result":
        raise JobError(f"Claude Code failed: {message or result.get('subtype')}")
    how = f"was killed by signal {-ended.code}" if ended.code < 0 else f"exited with status {ended.code}"
    raise JobError(f"Claude Code {how} and gave no result" + (f": {message}" if message else ""))


def _access_violations(result: Object, home: str) -> list[str]:
    """Return the agent's attempts to reach outside the wiki or change raw/. One voids all of its work."""
    found, home = [], home.replace("\\", "/")
    for denial in objects_in(result.get("permission_denials")):
        given = text_in(object_in(denial.get("tool_input")), "file_path", "notebook_path", "path")
        path = posixpath.normpath(Path(home, given.replace("\\", "/")).as_posix())
        edits = denial.get("tool_name") in _EDITING_TOOLS
        if (
            not given
            or path == home
            or (not edits and _SAVED_RESULT.fullmatch(path.removeprefix(f"{home}/")))
        ):
            continue
        if not f"{path}/".startswith(f"{home}/wiki/"):
            found.append(errors.outside(given))
        elif edits and is_raw(path.removeprefix(f"{home}/wiki/")):
            found.append(errors.in_raw(given))
    return found


def _leaks(folder: Folder, work: Work) -> list[str]:
    """Return where the work holds the wiki's own key, even if that does not look like a secret."""
    key = text_of_file(folder.credentials / KEY_FILE).strip()
    texts = work.written | {"its reply": work.answer}
    return [
        f"{where} holds this wiki's credentials"
        for where, text in texts.items()
        if len(key) >= _MIN_KEY_LENGTH and key in text
    ]
