"""The runner that starts Claude Code, headless, on a staged copy of the wiki.

Its bubblewrap sandbox needs no root, and holds only the system's programs and that copy.
"""

import json
import logging
import os
import posixpath
import re
import shutil
import stat
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from memex.domain import limits
from memex.domain.errors import one_line
from memex.domain.untrusted import Object, object_in, objects_in, text_in
from memex.domain.vaults import Usage
from memex.models.agents import programs
from memex.models.agents.programs import ProcessResult, error_excerpt
from memex.storage.files import wikis
from memex.text.secrets import redact
from memex.wiki import agent, directory, sources
from memex.wiki.agent import KEY_FILE, LOGIN_FILE, READING_TOOLS, WRITING_TOOLS, Task, Work
from memex.wiki.directory import (
    INDEX,
    LOG,
    RAW,
    Folder,
    JobError,
    WikiContext,
    decode_text,
    refusal_error,
    remove_tree,
    text_of_file,
)
from memex.wiki.pages import Pages, is_raw

WORKSPACE = "/workspace"

_PROGRAMS = "/run/memex/bin"
_SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
# What it takes to load a program and to reach a host by its name over TLS.
_ETC_FILES = (
    "alternatives ca-certificates gai.conf host.conf hosts ld.so.cache localtime nsswitch.conf "
    "pki/ca-trust pki/tls/certs resolv.conf ssl/cert.pem ssl/certs ssl/openssl.cnf"
)
SEARCH_PATH = f"{_PROGRAMS}:/usr/local/bin:/usr/bin:/bin"


def why_no_sandbox() -> str | None:
    """Return why there can be no sandbox here, or None if there can."""
    if not sys.platform.startswith("linux"):
        return "it needs Linux"
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed"
    try:
        trial = subprocess.run(
            [*_base_command(), "/bin/sh", "-c", ":"], capture_output=True, text=True, timeout=30
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap does not start: {one_line(error)}"
    return f"bubblewrap does not start: {trial.stderr.strip()[:200]}" if trial.returncode else None


def sandbox_command(
    program: Path,
    workspace: Path,
    raw: Path,
    *,
    writes: bool,
    readable: Sequence[str],
    hidden: Sequence[Path],
) -> list[str]:
    """Return the command that starts `program` in the sandbox.

    `readable` files are mounted too. `hidden` folders stay out even if they lie under a system folder.
    """
    arguments = _base_command()
    for folder in {path.resolve() for path in hidden}:
        if folder.is_dir() and any(Path(system) in folder.parents for system in _SYSTEM_FOLDERS):
            arguments += ["--tmpfs", str(folder)]
    mounts, start = _program_mounts(program.resolve())
    for outside, place in (*mounts.items(), *((path, path) for path in readable)):
        arguments += ["--ro-bind-try", outside, place]
    arguments += ["--bind", str(workspace), WORKSPACE]
    arguments += ["--bind" if writes else "--ro-bind", str(workspace / "wiki"), f"{WORKSPACE}/wiki"]
    arguments += ["--ro-bind", str(raw), f"{WORKSPACE}/wiki/{RAW}"]
    return [*arguments, "--remount-ro", "/", "--chdir", WORKSPACE, "--", start]


def _base_command() -> list[str]:
    """Return the command for a sandbox with just the system's files. It has the network, for the provider."""
    arguments = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--share-net", "--unshare-user"]
    arguments += ["--die-with-parent", "--cap-drop", "ALL"]
    for path in map(Path, _SYSTEM_FOLDERS):
        is_link = path.is_symlink()
        arguments += ["--symlink", str(path.readlink())] if is_link else ["--ro-bind-try", str(path)]
        arguments.append(str(path))
    for name in _ETC_FILES.split():
        arguments += ["--ro-bind-try", f"/etc/{name}", f"/etc/{name}"]
    return [*arguments, "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]


def _npm_package(program: Path) -> Path | None:
    """Return the npm package that a program is part of, if any."""
    for folder in program.parents:
        scope = folder.parent
        if (scope.parent if scope.name.startswith("@") else scope).name == "node_modules":
            return folder
    return None


def _program_mounts(program: Path) -> tuple[dict[str, str], str]:
    """Return what to mount where for a program, and its path inside.

    No more of the user's home is mounted.
    """
    if not (package := _npm_package(program)):
        return {str(program): f"{_PROGRAMS}/{program.name}"}, f"{_PROGRAMS}/{program.name}"
    mounts = {str(package): f"{_PROGRAMS}/package"}
    if node := shutil.which("node"):
        mounts[str(Path(node).resolve())] = f"{_PROGRAMS}/node"
    return mounts, f"{_PROGRAMS}/package/{program.relative_to(package)}"


_STAGE_PREFIX = "stage-"


class Stage:
    """The copy of a wiki that an agent works on.

    `workspace` is the agent's directory and its home. It lies in a folder of its own, to catch writes to
    `..`.
    """

    def __init__(self, root: Path, folder: Folder, before: Pages) -> None:
        self.workspace, self.pages = root / "workspace", root / "workspace" / "wiki"
        self.raw = self.pages / RAW
        self._root, self._folder, self._before = root, folder, before
        self._raw: dict[str, str] = {}
        self._shown: dict[str, str] = {}

    def fill(self, index: str) -> None:
        """Copy the wiki without its secrets, since the agent sends what it reads to a provider."""
        self.raw.mkdir(parents=True)
        texts = self._before.texts | {INDEX: index}
        for folder in {path.rpartition("/")[0] for path in texts}:
            (self.pages / folder).mkdir(parents=True, exist_ok=True)
        for path, text in texts.items():
            self._shown[path] = redact(text)
            (self.pages / path).write_bytes(self._shown[path].encode())
        for path in (name for name in self._before.names if is_raw(name) or name == LOG):
            (self.pages / path).parent.mkdir(parents=True, exist_ok=True)
            path = sources.copy_without_secrets(self._folder, path, self.pages)
            if is_raw(path):
                self._raw[path] = sources.hash_of(self.pages / path)

    def written(self) -> dict[str, str]:
        """Return the texts that the agent changed. Raise if it did anything but write text in the wiki."""
        problems = [f"it wrote {name} outside the wiki" for name in self._stray_files()]
        texts, seen = {}, set()
        for path, status in _walk(self.pages) if _is_folder(self.pages) else ():
            seen.add(path)
            if stat.S_ISLNK(status.st_mode):
                problems.append(f"{path} is a symbolic link")
            elif not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
                problems.append(f"{path} is not a plain file")
            elif is_raw(path):
                if self._raw.get(path) != sources.hash_of(self.pages / path):
                    problems.append(f"it changed {path}, but raw/ is read-only")
            elif status.st_size > 2 * limits.DOCUMENT_BYTES:
                problems.append(f"{path} is too large")
            elif path not in (INDEX, LOG):  # Code writes these anew, whatever the agent did to them.
                if (text := decode_text((self.pages / path).read_bytes())) is None:
                    problems.append(f"{path} is not UTF-8 text")
                elif text != self._shown.get(path):
                    texts[path] = text
        problems += [f"it removed {path}, but raw/ is read-only" for path in self._raw if path not in seen]
        problems += [f"it removed {path}" for path in self._before.texts if path not in seen]
        if problems:
            raise refusal_error(problems)
        return texts

    def _stray_files(self) -> list[str]:
        """Return what the agent wrote outside the wiki.

        Dot-files in its home are allowed, and thrown away.
        """
        if not _is_folder(self.workspace):
            return ["workspace"]
        above = [f"../{entry.name}" for entry in self._root.iterdir() if entry != self.workspace]
        beside = [
            entry for entry in self.workspace.iterdir() if entry.name[0] != "." or entry.name == ".claude.md"
        ]
        return above + [entry.name for entry in beside if entry != self.pages or not _is_folder(entry)]


@contextmanager
def staged(folder: Folder, before: Pages) -> Iterator[Stage]:
    """Yield an empty stage, and delete it afterwards.

    The caller holds the job lock, so any other stage was left by a worker that died, and is deleted too.
    """
    for leftover in folder.work.glob(f"{_STAGE_PREFIX}*"):
        remove_tree(leftover)
    root = folder.work / f"{_STAGE_PREFIX}{os.urandom(6).hex()}"
    root.mkdir(mode=0o700, parents=True)
    try:
        yield Stage(root, folder, before)
    finally:
        remove_tree(root)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _walk(root: Path) -> Iterator[tuple[str, os.stat_result]]:
    """Yield everything under `root` but folders, without following any link."""
    folders = [""]
    while folders:
        folder = folders.pop()
        with os.scandir(root / folder) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                if entry.is_dir(follow_symlinks=False):
                    folders.append(f"{folder}{entry.name}/")
                else:
                    yield folder + entry.name.encode(errors="replace").decode(), os.lstat(entry.path)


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


def run(site: WikiContext, task: Task, model: str | None) -> Work:
    """Run Claude Code on a copy of the wiki, and return what it wrote. Raise if that fails the checks."""
    folder, settings = site.folder, site.settings
    program, is_sandboxed = prepare(site)
    with staged(folder, task.pages) as stage:
        stage.fill(task.index)
        (stage.workspace / ".claude").mkdir(mode=0o700)
        home, command = str(stage.workspace), [str(program)]
        if is_sandboxed:
            home, readable = (
                WORKSPACE,
                list(filter(None, map(os.environ.get, _CERTIFICATE_VARIABLES))),
            )
            hidden = [Path.home(), settings.home, settings.db_folder, folder.root.parent]
            command = sandbox_command(
                program, stage.workspace, stage.raw, writes=task.writes, readable=readable, hidden=hidden
            )
        command += _flags(site, task, model, stage.workspace)
        environment = _environment(folder, home, is_sandboxed)
        try:
            ended = programs.run_process(
                command, f"{task.rules}\n{task.request}", stage.workspace, environment, settings.wiki_timeout
            )
        except subprocess.TimeoutExpired:
            raise directory.timeout_error(settings.wiki_timeout) from None
        task.report(usage := _usage(programs.claude_result(ended)))
        work = Work(stage.written(), _answer(site, ended, home))
    if problems := _leaks(folder, work) or task.problems(work.written, work.answer):
        task.report(replace(usage, refused=1))
        raise directory.refusal_error(problems)
    return work


def prepare(site: WikiContext) -> tuple[Path, bool]:
    """Return the program, and whether it gets a sandbox. Another user's wiki never runs without one."""
    if not (program := shutil.which("claude")):
        raise JobError("Claude Code is not installed: there is no claude on the PATH")
    if (site.folder.credentials / LOGIN_FILE).is_file():
        raise JobError(f"{agent.NO_COPIED_LOGIN} {site.folder.id}")
    if reason := why_no_sandbox():
        with site.db.read() as tx:
            is_shared = wikis.owner(tx).uid is not None
        if is_shared or not site.settings.wiki_unsandboxed:
            hint = "" if is_shared else "; to run it all the same: memex config set wiki_unsandboxed true"
            raise JobError(f"Claude Code can have no sandbox here ({reason}){hint}")
        log.warning("Claude Code runs without a sandbox (%s)", reason)
    return Path(program).absolute(), not reason


def _flags(site: WikiContext, task: Task, model: str | None, workspace: Path) -> list[str]:
    """Return the program's flags.

    Only an ingest gets optional tools and servers: other jobs use just the wiki.
    """
    optional = agent.allowed_tools(site.folder) if task.looks_outside else []
    servers = _mcp_servers(site.folder) if task.looks_outside else {}
    writing = WRITING_TOOLS if task.writes else ()
    tools = [*READING_TOOLS, *writing, *optional]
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
        "PATH": SEARCH_PATH if is_sandboxed else os.environ.get("PATH", os.defpath),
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


def _answer(site: WikiContext, ended: ProcessResult, home: str) -> str:
    """Return the agent's final reply, or raise with why it failed."""
    result = programs.claude_result(ended)
    if violations := _access_violations(result, home):
        raise directory.refusal_error(violations)
    if result.get("subtype") == "error_max_turns":
        raise directory.turn_limit_error(site.settings.wiki_turns)
    if programs.claude_succeeded(ended, result):
        return text_in(result, "result")
    message = error_excerpt(programs.claude_error(ended, result))
    if any(word in message.lower() for word in ("login", "logged in", "api key", "authenticat", "oauth")):
        message += f"; run: memex wiki login {site.folder.id}"
    if result.get("type") == "result":
        raise JobError(f"Claude Code failed: {message or result.get('subtype')}")
    how = f"was killed by signal {-ended.code}" if ended.code < 0 else f"exited with status {ended.code}"
    raise JobError(f"Claude Code {how} and gave no result" + (f": {message}" if message else ""))


def _usage(result: Object) -> Usage:
    """Return the turns and tokens that Claude Code reports. It counts cached input under other names."""
    given = object_in(result.get("usage")) | {"turns": result.get("num_turns")}
    counts = {name: value for name, value in given.items() if isinstance(value, int)}
    return Usage(
        calls=counts.get("turns", 0),
        input_tokens=sum(value for name, value in counts.items() if name.endswith("input_tokens")),
        output_tokens=counts.get("output_tokens", 0),
    )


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
            found.append(directory.outside_message(given))
        elif edits and is_raw(path.removeprefix(f"{home}/wiki/")):
            found.append(directory.read_only_message(given))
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
