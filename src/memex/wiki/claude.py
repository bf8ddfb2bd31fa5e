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

_CERTIFICATES = ("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE")
_PASSED_ON = ("LANG", "LC_ALL", "TZ", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", *_CERTIFICATES)
# What a program needs in order to start on Windows.
_OF_WINDOWS = ("SYSTEMROOT", "COMSPEC", "PATHEXT", "TEMP", "TMP", "CLAUDE_CODE_GIT_BASH_PATH")
_EDITING = (*WRITING_TOOLS, "NotebookEdit")
# All that may hold a secret. The rest of .claude is open, since large tool results are saved there.
_PRIVATE = (".claude/.*", ".claude/*.json", ".claude/backups/**", ".claude.json", "//proc/**")
_SAVED_RESULT = re.compile(r"\.claude/projects/.+/tool-results(?:/.*)?")
_MIN_KEY_LENGTH = 16

log = logging.getLogger(__name__)


def run(site: Site, task: Task, model: str | None) -> Work:
    folder, settings = site.folder, site.settings
    program, is_sandboxed = prepare(site)
    with staging.staged(folder, task.pages) as stage:
        stage.fill(task.index)
        (stage.workspace / ".claude").mkdir(mode=0o700)
        home, command = str(stage.workspace), [str(program)]
        if is_sandboxed:
            home, readable = sandbox.WORKSPACE, list(filter(None, map(os.environ.get, _CERTIFICATES)))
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
    """The program, and whether it gets a sandbox. Another user's wiki never runs without one."""
    if not (program := shutil.which("claude")):
        raise JobError("Claude Code is not installed: there is no claude on the PATH")
    if (site.folder.credentials / LOGIN_FILE).is_file():
        raise JobError(f"{options.NO_COPIED_LOGIN} {site.folder.id}")
    if obstacle := sandbox.obstacle():
        with site.db.read() as tx:
            is_shared = wikis.owner(tx).uid is not None
        if is_shared or not site.settings.wiki_unsandboxed:
            cure = "" if is_shared else "; to run it all the same: memex config set wiki_unsandboxed true"
            raise JobError(f"Claude Code can have no sandbox here ({obstacle}){cure}")
        log.warning("Claude Code runs without a sandbox (%s)", obstacle)
    return Path(program).absolute(), not obstacle


def _flags(site: Site, task: Task, model: str | None, workspace: Path) -> list[str]:
    """Only an ingest gets the optional tools and servers: the other jobs work from the wiki alone."""
    optional = options.allowed_tools(site.folder) if task.looks_outside else []
    servers = _servers(site.folder) if task.looks_outside else {}
    tools = [READING_TOOLS[0], *WRITING_TOOLS * task.writes, *READING_TOOLS[1:], *optional]
    allowed = ["Edit(wiki/**)" if task.writes else "Read(wiki/**)"]
    allowed += [tool for tool in optional if tool not in _EDITING] + [f"mcp__{name}" for name in servers]
    denied = [f"{tool}({path})" for path in _PRIVATE for tool in ("Read", "Edit")]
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


def _servers(folder: Folder) -> Object:
    if not (file := folder.tools / "mcp.json").is_file():
        return {}
    servers = object_in(text_of_file(file).strip()).get("mcpServers")
    if not isinstance(servers, dict):
        raise JobError(f'{file} is not JSON of the form {{"mcpServers": {{...}}}}')
    return servers


def _environment(folder: Folder, home: str, is_sandboxed: bool) -> dict[str, str]:
    """No key of the user's is passed on: the agent has this wiki's credentials or none."""
    passed_on = _PASSED_ON + _OF_WINDOWS * (os.name == "nt")
    environment = {name: value for name, value in os.environ.items() if name.upper() in passed_on}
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
    result = claude_code.result_of(ended)
    if trespasses := _trespasses(result, home):
        raise errors.refused(trespasses)
    if result.get("subtype") == "error_max_turns":
        raise errors.out_of_turns(site.settings.wiki_turns)
    if claude_code.has_succeeded(ended, result):
        return text_in(result, "result")
    said = last_words(claude_code.complaint(ended, result))
    if any(word in said.lower() for word in ("login", "logged in", "api key", "authenticat", "oauth")):
        said += f"; run: memex wiki login {site.folder.id}"
    if result.get("type") == "result":
        raise JobError(f"Claude Code failed: {said or result.get('subtype')}")
    how = f"was killed by signal {-ended.code}" if ended.code < 0 else f"exited with status {ended.code}"
    raise JobError(f"Claude Code {how} and gave no result" + f": {said}" * bool(said))


def _trespasses(result: Object, home: str) -> list[str]:
    """An agent that tried to go where it may not is not trusted with the rest."""
    found, home = [], home.replace("\\", "/")
    for denial in objects_in(result.get("permission_denials")):
        given = text_in(object_in(denial.get("tool_input")), "file_path", "notebook_path", "path")
        path = posixpath.normpath(Path(home, given.replace("\\", "/")).as_posix())
        edits = denial.get("tool_name") in _EDITING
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
    """The wiki's own credentials are known, so they are caught whatever they look like."""
    key = text_of_file(folder.credentials / KEY_FILE).strip()
    texts = work.written | {"its reply": work.answer}
    return [
        f"{where} holds this wiki's credentials"
        for where, text in texts.items()
        if len(key) >= _MIN_KEY_LENGTH and key in text
    ]
