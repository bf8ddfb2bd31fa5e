"""The base of indexes that another library keeps in a folder beside the knowledge base."""

import json
import shutil
from abc import abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from memex.domain.names import new_id
from memex.storage import properties
from memex.storage.database import Transaction
from memex.storage.search import vector_index
from memex.storage.search.vector_index import VectorIndex, read_log


class OnDiskIndex(VectorIndex):
    """An index on disk. Each build of it has a folder of its own.

    `state.json` names the build in use, what it was built from, and how much of the log it holds. That file
    is written last, so after a kill `add` sees some keys again, and must accept them.
    """

    def __init__(self, model: str, width: int, folder: Path, options: dict[str, int]) -> None:
        super().__init__(model, width)
        self.folder, self.options = folder, options
        self._build: str | None = None

    @abstractmethod
    def open(self, build: Path) -> None:
        """Open this build in place of any other. Its folder exists, and may be empty."""

    def catch_up(self, tx: Transaction) -> None:
        created = properties.get_all(tx).get("created_at")
        source = [created, self.model, properties.vector_generation(tx), self.options]
        is_saved = self._state() == {"source": source, "build": self._build, "position": self.position}
        if is_saved and not read_log(tx, self.model, self.position, 1, with_removed=True):
            return
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(self.folder / "writing.lock"):
            state = self._state()
            if state.get("source") != source or not self._resume(tx, state):
                self._rebuild()
                super().catch_up(tx)
            partial = self.folder / "state.partial"
            partial.write_text(
                json.dumps({"source": source, "build": self._build, "position": self.position}), "utf-8"
            )
            partial.replace(self.folder / "state.json")

    def _resume(self, tx: Transaction, state: dict[str, Any]) -> bool:
        """Bring the saved build up to date.

        Return False if it is damaged, or the knowledge base has been put back to an earlier copy.
        """
        with suppress(Exception):  # Each library has its own ways of saying that its files are damaged.
            if is_new := state["build"] != self._build:
                self.open(self.folder / Path(state["build"]).name)
            self._build, self.position = state["build"], state["position"]
            super().catch_up(tx)
            totals = vector_index.totals_of(tx, self.model)
            return not is_new or bool(totals and totals.size == self.count())
        return False

    def _rebuild(self) -> None:
        earlier = [path for path in self.folder.iterdir() if path.is_dir()]
        self._build, self.position = new_id(), 0
        (self.folder / self._build).mkdir()
        self.open(self.folder / self._build)
        for build in earlier:
            shutil.rmtree(build, ignore_errors=True)

    def _state(self) -> dict[str, Any]:
        with suppress(OSError, ValueError, TypeError):
            return dict(json.loads((self.folder / "state.json").read_bytes()))
        return {}
