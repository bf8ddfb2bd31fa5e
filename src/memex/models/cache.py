"""The folder of ready-to-run models, and those of them that this process has loaded."""

import hashlib
import json
import os
import re
import shutil
import threading
from pathlib import Path

from memex.domain.errors import ModelUnavailableError, one_line
from memex.domain.records import Progress, no_progress
from memex.domain.reports import ModelInfo, ModelState
from memex.domain.settings import Settings
from memex.models import catalog
from memex.models.catalog import ModelSpec
from memex.models.embedder import Embedder

# Raised when a change to the graph builder makes cached models obsolete.
_EDITION = 1

_loaded: dict[tuple[Path, int], Embedder] = {}
_loading = threading.Lock()


class ModelCache:
    def __init__(self, settings: Settings) -> None:
        self.disabled = settings.disable_semantic
        self._chosen_folder = settings.models
        self._threads = settings.threads or min(_cores(), 8)

    def state(self, name: str) -> ModelState:
        if self.disabled:
            return "disabled"
        return "ready" if self._folder_of(catalog.resolve(name)).is_dir() else "not downloaded"

    def known(self) -> list[ModelInfo]:
        """The built-in models, and any others in the cache."""
        cached = [
            json.loads(file.read_text("utf-8"))["name"]
            for file in self._root.glob(f"*.v{_EDITION}/encoder.json")
        ]
        specs = dict.fromkeys([*catalog.BUILT_IN, *map(catalog.resolve, sorted(cached))])
        return [self._describe(spec) for spec in specs]

    def pull(self, name: str, progress: Progress = no_progress) -> ModelInfo:
        """Download and build a model unless a working copy is cached."""
        spec = catalog.resolve(name)
        self._require_enabled()
        if self._folder_of(spec).is_dir():
            try:
                self.load(name)
            except ModelUnavailableError:
                shutil.rmtree(self._folder_of(spec), ignore_errors=True)
        try:
            self._build_once(spec, progress)
        except ModelUnavailableError:
            raise
        except Exception as error:  # Anything can be wrong with a stranger's files.
            raise ModelUnavailableError(f"cannot prepare the model {spec.name}: {one_line(error)}") from error
        self.load(name)
        return self._describe(spec)

    def load(self, name: str) -> Embedder:
        """A cached model. It never touches the network."""
        spec = catalog.resolve(name)
        self._require_enabled()
        folder, cure = self._folder_of(spec), f"run: memex model pull {spec.name}"
        with _loading:
            if (folder, self._threads) not in _loaded:
                if not folder.is_dir():
                    raise ModelUnavailableError(f"the model {spec.name} is not downloaded; {cure}")
                try:
                    from memex.models.onnx.encoder import Encoder

                    _loaded[folder, self._threads] = Encoder(folder, spec, self._threads)
                except Exception as error:
                    raise ModelUnavailableError(
                        f"the model {spec.name} does not load ({one_line(error)}); {cure}"
                    ) from error
            return _loaded[folder, self._threads]

    @property
    def _root(self) -> Path:
        if self._chosen_folder:
            return Path(self._chosen_folder).expanduser().absolute()
        import platformdirs

        return platformdirs.user_cache_path("memex", appauthor=False) / "models"

    def _folder_of(self, spec: ModelSpec) -> Path:
        digest = hashlib.sha256(f"{spec.location}@{spec.revision}".encode()).hexdigest()[:8]
        return self._root / f"{re.sub(r'[^A-Za-z0-9.-]', '-', Path(spec.name).name)}-{digest}.v{_EDITION}"

    def _describe(self, spec: ModelSpec) -> ModelInfo:
        downloaded = self._folder_of(spec).is_dir()
        return ModelInfo(
            name=spec.name, repository=spec.location, description=spec.description, downloaded=downloaded
        )

    def _require_enabled(self) -> None:
        if self.disabled:
            raise ModelUnavailableError("models are switched off by the disable_semantic setting")

    def _build_once(self, spec: ModelSpec, progress: Progress) -> None:
        """One process builds while the others wait, and the folder appears whole or not at all."""
        folder = self._folder_of(spec)
        if folder.is_dir():
            return
        from filelock import FileLock

        from memex.models.download import Download

        work = folder.with_name(f"{folder.name}.partial")
        self._root.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f"{folder.name}.lock")):
            if folder.is_dir():
                return
            source = Path(spec.location) if spec.is_folder else work / "download"
            fetch = (lambda _: None) if spec.is_folder else Download(spec, source, progress).fetch
            from memex.models.onnx.package import make_package

            (work / "package").mkdir(parents=True, exist_ok=True)
            try:
                make_package(spec.name, source, fetch, work / "package")
                (work / "package").rename(folder)
            finally:
                shutil.rmtree(work, ignore_errors=True)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
