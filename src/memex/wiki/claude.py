"""The runner that starts Claude Code, headless, on a staged copy."""

import json
import logging
import os
import posixpath
import re
import shutil
from contextlib import suppress
from pathlib import Path

from memex.domain import limits
from memex.domain.loose_json import Object, object_in, objects_in, text_in
from memex.storage import wikis
from memex.text.secrets import redact
from memex.wiki import errors, options, processes, sandbox, staging
from memex.wiki.errors import JobError
from memex.wiki.folder import Folder, text_of_file
from memex.wiki.options import KEY_FILE, LOGIN_FILE, READING_TOOLS, WRITING_TOOLS
from memex.wiki.pages import is_raw
from memex.wiki.processes import Ended
from memex.wiki.site import Site
from memex.wiki.task import Task, Work

_CERTIFICATES = ("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE")
_PASSED_ON = ("LANG", "LC_ALL", "TZ", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", *_CERTIFICATES)
# What a program needs in order to start on Windows.
_OF_WINDOWS = ("SYSTEMROOT", "COMSPEC", "PATHEXT", "TEMP", "TMP", "CLAUDE_CODE_GIT_BASH_PATH")
_EDITING = (*WRITING_TOOLS, "NotebookEdit")
_LOGIN_BYTES = 64 * limits.KIB
# A key, or a token in a file of credentials. The names of that file's fields are followed by a colon.
_CREDENTIAL = re.compile(r'(?:^|")([\w.~+/=-]{16,})(?:$|"(?!\s*:))')

log = logging.getLogger(__name__)


def run(site: Site, task: Task, model: str | None) -> Work:
    folder, settings = site.folder, site.settings
    program, is_sandboxed = prepare(site)
    with staging.staged(folder, task.pages) as stage:
        stage.fill(task.index, with_raw=not is_sandboxed)
        login = _lend_login(folder, stage.workspace)
        home, command = str(stage.workspace), [str(program)]
        if is_sandboxed:
            home, readable = sandbox.WORKSPACE, list(filter(None, map(os.environ.get, _CERTIFICATES)))
            hidden = [Path.home(), settings.home, settings.db_folder, folder.root.parent]
            command = sandbox.command(
                program, stage.workspace, folder.raw, writes=task.writes, readable=readable, hidden=hidden
            )
        command += _flags(site, task, model, stage.workspace)
        environment = _environment(folder, home, is_sandboxed)
        try:
            ended = processes.run(
                command, f"{task.rules}\n{task.request}", stage.workspace, environment, settings.wiki_timeout
            )
        finally:
            _take_back_login(folder, stage.workspace, login)
        work = Work(stage.written(), _answer(site, ended, home))
    if problems := _leaks(folder, work) or task.problems(work.written, work.answer):
        raise errors.refused(problems)
    return work


def prepare(site: Site) -> tuple[Path, bool]:
    """The program, and whether it gets a sandbox. Another user's wiki never runs without one."""
    if not (program := shutil.which("claude")):
        raise JobError("Claude Code is not installed: there is no claude on the PATH")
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
    private = (".claude/**", ".claude.json", "//proc/**")
    denied = [f"{tool}({path})" for path in private for tool in ("Read", "Edit")] + ["Edit(wiki/raw/**)"]
    flags = ["-p", "--output-format", "json", "--tools", ",".join(tools)]
    flags += ["--allowedTools", ",".join(allowed), "--disallowedTools", ",".join(denied)]
    flags += ["--permission-mode", "dontAsk", "--strict-mcp-config", "--no-session-persistence"]
    flags += ["--max-turns", str(site.settings.wiki_turns), *(["--model", model] if model else [])]
    if not servers:
        return [*flags, "--safe-mode"]
    # Safe mode would switch these off too. The workspace and the home hold no settings for it to ignore.
    (workspace / ".claude" / "mcp.json").write_text(json.dumps({"mcpServers": servers}), "utf-8")
    return [*flags, "--mcp-config", ".claude/mcp.json"]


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
        "MEMEX_HOOKS": "off",
    }
    if key := text_of_file(folder.credentials / KEY_FILE).strip():
        environment["CLAUDE_CODE_OAUTH_TOKEN" if key.startswith("sk-ant-oat") else "ANTHROPIC_API_KEY"] = key
    return environment


def _lend_login(folder: Folder, workspace: Path) -> bytes | None:
    """A copy, so that nothing which the agent leaves in its home reaches a later job."""
    (workspace / ".claude").mkdir(mode=0o700)
    if not (file := folder.credentials / LOGIN_FILE).is_file():
        return None
    shutil.copy(file, workspace / ".claude" / LOGIN_FILE)
    return file.read_bytes()


def _take_back_login(folder: Folder, workspace: Path, lent: bytes | None) -> None:
    """Claude Code may have renewed its token, after which the old one is void."""
    copy, own = workspace / ".claude" / LOGIN_FILE, folder.credentials / LOGIN_FILE
    with suppress(OSError):
        if lent and copy.resolve() == copy and copy.is_file() and copy.stat().st_size <= _LOGIN_BYTES:
            renewed = copy.read_bytes()
            with folder.locked("files"):
                if renewed != lent == own.read_bytes() and object_in(renewed.decode(errors="replace")):
                    folder.replace(own, renewed, private=True)


def _answer(site: Site, ended: Ended, home: str) -> str:
    result = object_in(ended.output.strip()) or object_in(ended.output.strip().rpartition("\n")[2])
    if trespasses := _trespasses(result, home):
        raise errors.refused(trespasses)
    if result.get("subtype") == "error_max_turns":
        raise errors.out_of_turns(site.settings.wiki_turns)
    is_result = result.get("type") == "result"
    if is_result and not (ended.code or result.get("is_error")) and result.get("subtype") == "success":
        return text_in(result, "result")
    listed = result.get("errors")
    said = "; ".join(map(str, listed)) if isinstance(listed, list) and listed else text_in(result, "result")
    said = " ".join(redact((said or ended.errors.strip() or ended.output)[-4000:]).split())[-300:]
    if any(word in said.lower() for word in ("login", "logged in", "api key", "authenticat", "oauth")):
        said += f"; run: memex wiki login {site.folder.id}"
    if is_result:
        raise JobError(f"Claude Code failed: {said or result.get('subtype')}")
    how = f"was killed by signal {-ended.code}" if ended.code < 0 else f"exited with status {ended.code}"
    raise JobError(f"Claude Code {how} and gave no result" + f": {said}" * bool(said))


def _trespasses(result: Object, home: str) -> list[str]:
    """An agent that tried to go where it may not is not trusted with the rest."""
    found, home = [], home.replace("\\", "/")
    for denial in objects_in(result.get("permission_denials")):
        given = text_in(object_in(denial.get("tool_input")), "file_path", "notebook_path", "path")
        path = posixpath.normpath(Path(home, given.replace("\\", "/")).as_posix())
        if not given or path == home:
            continue
        if not f"{path}/".startswith(f"{home}/wiki/"):
            found.append(errors.outside(given))
        elif denial.get("tool_name") in _EDITING and is_raw(path.removeprefix(f"{home}/wiki/")):
            found.append(errors.in_raw(given))
    return found


def _leaks(folder: Folder, work: Work) -> list[str]:
    """The wiki's own credentials are known, so they are caught whatever they look like."""
    files = (folder.credentials / name for name in (KEY_FILE, LOGIN_FILE))
    secrets = [secret for file in files for secret in _CREDENTIAL.findall(text_of_file(file))]
    texts = work.written | {"its reply": work.answer}
    return [
        f"{where} holds this wiki's credentials"
        for where, text in texts.items()
        if any(secret in text for secret in secrets)
    ]
