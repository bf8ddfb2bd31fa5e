"""A data folder that is full, or read-only. A command succeeds, or fails in one line that says why."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import memex
from stress.trial import Figures, answer, command, hook_payload, require, require_whole, scratch_home

# The small file system is mounted in a namespace that ends with the run, so no real disk is ever filled.
_ALONE = ["unshare", "--map-root-user", "--mount"]
_SIZE = "24m"
# Root ignores permissions unless it gives up this capability.
_BOUND_BY_PERMISSIONS = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]


def full(spare_kib: list[int]) -> Figures:
    if not shutil.which("unshare") or subprocess.run([*_ALONE, "true"], capture_output=True).returncode:
        return {"skipped": "this machine allows no mount namespace"}
    with scratch_home():
        inside = [*_ALONE, sys.executable, "-m", __name__, *map(str, spare_kib)]
        done = subprocess.run(inside, stdout=subprocess.PIPE)
    require(done.returncode == 0, "a promise was broken on the full disk; see above")
    return json.loads(done.stdout)


def read_only(every_way: bool) -> Figures:
    with scratch_home(MEMEX_DISABLE_SEMANTIC="1") as data:
        user = _User(causes=("permission", "read-only"), prefix=_BOUND_BY_PERMISSIONS * (os.geteuid() == 0))
        paths = [data, *data.rglob("*")]
        files, folders = ([path for path in paths if test(path)] for test in (Path.is_file, Path.is_dir))
        for locked in (files, folders, paths) if every_way else (paths,):
            modes = {path: path.stat().st_mode for path in locked}
            for path, mode in modes.items():
                path.chmod(mode & ~0o222)
            try:
                user.try_everything(data)
                user.search_for_certain()
            finally:
                for path, mode in modes.items():
                    path.chmod(mode)
            user.store_for_certain()
        return user.verify()


def _fill_and_use(spare_kib: list[int]) -> Figures:
    data = Path.home() / ".memex"
    data.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={_SIZE},mode=700", "none", data], check=True)
    os.environ["MEMEX_DISABLE_SEMANTIC"] = "1"
    user, ballast = _User(causes=("disk is full", "no space left")), data / "ballast"
    for number, spare in enumerate(spare_kib):
        with memex.open() as mx:
            if number % 2:  # As with an editor open: the journal exists already, and must grow.
                mx.kb().status()
            ballast.write_bytes(bytes(max(0, shutil.disk_usage(data).free - spare * 1024)))
            user.try_everything(data)
            ballast.unlink()
            user.store_for_certain()
    return user.verify()


class _User:
    def __init__(self, causes: tuple[str, ...], prefix: list[str] | None = None) -> None:
        self._causes, self._prefix, self._numbers = causes, prefix or [], itertools.count()
        self._acknowledged: list[tuple[str, str]] = []
        self._outcomes = Counter[str]()
        self.store_for_certain()

    def store_for_certain(self) -> None:
        text = self._text()
        self._acknowledged.append((answer("store", text, prefix=self._prefix)["uri"], text))
        with memex.open() as mx:
            self._doomed = mx.kb().store(self._text()).uri

    def search_for_certain(self) -> None:
        require(answer("search", "Kafka", prefix=self._prefix)["results"], "search finds nothing")

    def try_everything(self, data: Path) -> None:
        for verb in ("store", "remember"):
            if done := self._try(verb, text := self._text()):
                self._acknowledged.append((done["uri"], text))
        batch = {f"record{next(self._numbers)}": self._text() for _ in range(150)}
        lines = "".join(json.dumps({"uri": uri, "text": text}) + "\n" for uri, text in batch.items())
        if self._try("import", "-", stdin=lines):
            self._acknowledged += batch.items()
        self._try("delete", self._doomed)
        for arguments in (
            ["search", "Kafka"],
            ["status"],
            ["backup"],
            ["export", data / "all.jsonl"],
            ["decay"],
        ):
            self._try(*arguments)
        self._try("kb", "create", f"other{next(self._numbers)}")
        hook = command(
            "hook", stdin=hook_payload("talk", f"We decided that {self._text()}"), prefix=self._prefix
        )
        require(hook.returncode == 0 and json.loads(hook.stdout) is not None, "a hook blocked the editor")
        left = [path.name for path in data.rglob("*.partial")]
        require(not left, f"half-written files are left: {left}")

    def verify(self) -> Figures:
        require(self._outcomes["refused"], "nothing was refused, so nothing was tested")
        with memex.open() as mx:
            require_whole(mx.kb(), self._acknowledged)
            for kb_id in mx.list_kb_ids():
                require_whole(mx.kb(kb_id), [])
        return {**self._outcomes, "acknowledged writes": len(self._acknowledged)}

    def _try(self, *arguments: object, stdin: str = "") -> dict[str, str] | None:
        done = command(*arguments, "--json", stdin=stdin, prefix=self._prefix)
        self._outcomes["refused" if done.returncode else "succeeded"] += 1
        if not done.returncode:
            return json.loads(done.stdout)
        said = done.stderr.strip()
        is_clear = any(cause in said.lower() for cause in self._causes) and "\n" not in said
        require(done.returncode == 1 and is_clear, f"memex {arguments[0]} hides the cause: {said}")
        return None

    def _text(self) -> str:
        return f"Crate {next(self._numbers)} uses Kafka"


if __name__ == "__main__":
    print(json.dumps(_fill_and_use([int(each) for each in sys.argv[1:]])))
