"""The cache of local models: downloading and building them on disk, and loading each once in a process.

A built model's files have checksums, since damaged weights would load and silently give wrong vectors.
"""

import hashlib
import json
import logging
import os
import re
import shutil
import threading
import time
import zlib
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from memex.domain.errors import ModelUnavailableError, one_line
from memex.domain.records import Progress, no_progress
from memex.domain.reports import ModelInfo, ModelState
from memex.domain.setting_files import path_of
from memex.domain.settings import Settings
from memex.models import catalog
from memex.models.catalog import NAMED, ModelSpec
from memex.models.embedder import Embedder
from memex.models.extras import require_extra

if TYPE_CHECKING:
    from memex.models.onnx.runtime import PairClassifier, Reranker

_CONFIG_FILES = (
    "config.json",
    "tokenizer.json",
    "modules.json",
    "1_Pooling/config.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
)
_CONNECT_SECONDS = 10


class Download:
    """Downloads a model's files from Hugging Face into `folder`.

    The small configuration files are fetched at once. They tell the caller which weights to `fetch`.
    """

    def __init__(self, spec: ModelSpec, folder: Path, progress: Progress) -> None:
        self._spec, self._folder, self._progress = spec, folder, progress
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        import huggingface_hub

        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
        self._hub = huggingface_hub
        # The built-in models are public, so the user's token need not leave the machine.
        self._token = False if spec in NAMED else None
        try:
            # Unlike a download, this call does not retry, so being offline shows at once.
            info = self._hub.model_info(
                spec.location, revision=spec.revision, timeout=_CONNECT_SECONDS, token=self._token
            )
        except Exception as error:
            raise self._failure(error) from error
        self._revision = info.sha
        self._files = {sibling.rfilename for sibling in info.siblings or ()}
        for name in _CONFIG_FILES:
            self.fetch(name)

    def fetch(self, name: str) -> None:
        """Download one file. Do nothing if the repository lacks it."""
        if name not in self._files:
            return
        try:
            self._hub.hf_hub_download(
                self._spec.location,
                name,
                revision=self._revision,
                local_dir=self._folder,
                token=self._token,
                tqdm_class=_progress_bar_class(
                    f"Downloading {self._spec.name}", None if name in _CONFIG_FILES else self._progress
                ),
            )
        except Exception as error:
            raise self._failure(error) from error

    def _failure(self, error: Exception) -> ModelUnavailableError:
        return ModelUnavailableError(
            f"cannot download {self._spec.location} ({one_line(error).rstrip('.')}); "
            f"check the name and the connection, then run: memex model pull {self._spec.name}"
        )


def _progress_bar_class(stage: str, progress: Progress | None) -> Any:
    """Return a progress bar class for the hub's client that draws nothing and calls `progress`."""
    from tqdm import tqdm

    class Reporter(tqdm):  # type: ignore[type-arg]
        def __init__(self, *_: Any, total: int | None = None, initial: int = 0, **__: Any) -> None:
            super().__init__(total=total, initial=initial, disable=True)

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            if progress and self.total:
                progress(stage, int(self.n), int(self.total))

    return Reporter


_CHECKSUMS_FILE = "checksums.json"


def _write_checksums(folder: Path) -> None:
    """Write the checksums of a folder's files.

    The files are synced first, or a power cut could empty one and leave it looking unchanged.
    """
    files = [path for path in folder.rglob("*") if path.is_file()]
    for path in files:
        with path.open("rb+") as file:
            os.fsync(file.fileno())
    sums = {path.relative_to(folder).as_posix(): _checksum(path) for path in files}
    (folder / _CHECKSUMS_FILE).write_text(json.dumps(sums), "utf-8")


def _verify_checksums(folder: Path, every_file: bool) -> None:
    """Raise `ValueError` for a damaged file. Without `every_file`, skip those that were not modified."""
    built, sums = 0, {}
    with suppress(FileNotFoundError):
        built, sums = (
            (folder / _CHECKSUMS_FILE).stat().st_mtime_ns,
            json.loads((folder / _CHECKSUMS_FILE).read_bytes()),
        )
    for name, expected in sums.items():
        path = folder / name
        if (every_file or path.stat().st_mtime_ns > built) and _checksum(path) != expected:
            raise ValueError(f"{name} is damaged")


def _checksum(path: Path) -> int:
    value = 0
    with path.open("rb") as file:
        while piece := file.read(2**20):
            value = zlib.crc32(piece, value)
    return value


SWITCHED_OFF = "models are switched off by the disable_semantic setting"

# Increase it when a change to the graph builder makes cached models obsolete.
_CACHE_VERSION = 3

_loaded: dict[tuple[Path, int], Any] = {}
_last_used: dict[tuple[Path, int], float] = {}
_lock = threading.Lock()

log = logging.getLogger(__name__)


def free_idle(seconds: float) -> None:
    """Unload the models that have not been used for this long. The next use loads them again."""
    with _lock:
        for key in [key for key, used in _last_used.items() if time.monotonic() - used > seconds]:
            del _loaded[key], _last_used[key]


class ModelCache:
    def __init__(self, settings: Settings) -> None:
        self.disabled = settings.disable_semantic
        self._chosen_folder = settings.models
        self._threads = settings.threads or min(_cores(), 8)
        self._wants_gpu = settings.gpu

    def state(self, name: str) -> ModelState:
        if self.disabled:
            return "disabled"
        return "ready" if self._folder_of(catalog.resolve(name)).is_dir() else "not downloaded"

    def known(self) -> list[ModelInfo]:
        """List the built-in models, and any others in the cache."""
        cached = []
        for file in self._root.glob(f"*.v{_CACHE_VERSION}/encoder.json"):
            with suppress(OSError, ValueError, KeyError, TypeError):  # Damage is reported when it is loaded.
                cached.append(json.loads(file.read_bytes())["name"])
        specs = dict.fromkeys([*catalog.NAMED, *map(catalog.resolve, sorted(cached))])
        return [self._describe(spec) for spec in specs]

    def pull(self, name: str, progress: Progress = no_progress) -> ModelInfo:
        """Download and build a model unless a working copy is cached."""
        spec = self._resolve_runnable(name)
        if not self._is_usable(spec):
            try:
                self._build_once(spec, progress)
            except ModelUnavailableError:
                raise
            except Exception as error:  # A third party's files can fail in any way.
                raise ModelUnavailableError(
                    f"cannot prepare the model {spec.name}: {one_line(error)}"
                ) from error
            self._load(name)
        return self._describe(spec)

    def verify(self, name: str, every_file: bool = True) -> None:
        """Check a cached model's files and load it, or raise `ModelUnavailableError`.

        Without `every_file`, only the files modified since the build are checked.
        """
        spec = self._resolve_runnable(name)
        key = self._folder_of(spec), self._threads
        try:
            _verify_checksums(key[0], every_file)
        except Exception as error:
            with _lock:
                _loaded.pop(key, None)
                _last_used.pop(key, None)
            raise _damaged_error(spec, error) from error
        self._load(name)

    def load(self, name: str) -> Embedder:
        """Return a cached embedder. It never uses the network."""
        return cast("Embedder", self._load(name))

    def reranker(self) -> "Reranker":
        """Return the cross-encoder of the profile `precise`, downloading it if this is its first use."""
        return cast("Reranker", self._download_and_load(catalog.RERANKER.name, no_progress))

    def judge(self, progress: Progress = no_progress) -> "PairClassifier":
        """Return the model that compares statements, downloading it if this is its first use."""
        return cast("PairClassifier", self._download_and_load(catalog.JUDGE.name, progress))

    def _download_and_load(self, name: str, progress: Progress) -> object:
        if self.state(name) != "ready":
            self.pull(name, progress)
        return self._load(name)

    def _load(self, name: str) -> object:
        spec = self._resolve_runnable(name)
        folder = self._folder_of(spec)
        with _lock:
            if (folder, self._threads) not in _loaded:
                if not folder.is_dir():
                    raise ModelUnavailableError(
                        f"the model {spec.name} is not downloaded; {_pull_hint(spec)}"
                    )
                try:
                    _verify_checksums(folder, every_file=False)
                    _loaded[folder, self._threads] = _open(folder, spec, self._threads, self._gpu)
                except ModelUnavailableError:
                    raise
                except Exception as error:
                    raise _damaged_error(spec, error) from error
            _last_used[folder, self._threads] = time.monotonic()
            return _loaded[folder, self._threads]

    @cached_property
    def _gpu(self) -> str | None:
        if not self._wants_gpu:
            return None
        from memex.models.onnx.runtime import find_gpu

        if not (found := find_gpu()):
            log.warning("the gpu setting needs a GPU build of ONNX Runtime, such as onnxruntime-gpu")
        return found

    @cached_property
    def _root(self) -> Path:
        if self._chosen_folder:
            return path_of(self._chosen_folder)
        import platformdirs

        return platformdirs.user_cache_path("memex", appauthor=False) / "models"

    def _folder_of(self, spec: ModelSpec) -> Path:
        return self._root / _folder_name(spec, bool(self._gpu))

    def _describe(self, spec: ModelSpec) -> ModelInfo:
        downloaded = self._folder_of(spec).is_dir()
        return ModelInfo(
            name=spec.name, repository=spec.location, description=spec.description, downloaded=downloaded
        )

    def _resolve_runnable(self, name: str) -> ModelSpec:
        """Resolve a name, and raise if models are switched off or this one needs a missing extra."""
        spec = catalog.resolve(name)
        if self.disabled:
            raise ModelUnavailableError(SWITCHED_OFF)
        if spec.needs_torch:
            require_extra("sentence-transformers", "sentence_transformers")
        return spec

    def _is_usable(self, spec: ModelSpec) -> bool:
        """True if a model is cached and loads. Its checksums are skipped if this process already runs it."""
        folder = self._folder_of(spec)
        try:
            self.verify(spec.name, every_file=(folder, self._threads) not in _loaded)
        except ModelUnavailableError:
            return False
        return folder.is_dir()

    def _build_once(self, spec: ModelSpec, progress: Progress) -> None:
        """Build a model under a file lock, so that other processes wait and then use the result.

        It is built in another folder and renamed, so a cached copy is replaced only by a complete one.
        """
        from filelock import FileLock

        folder = self._folder_of(spec)
        work = folder.with_name(f"{folder.name}.partial")
        package = work / "package"
        self._root.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f"{folder.name}.lock")):
            if self._is_usable(spec):
                return
            shutil.rmtree(work, ignore_errors=True)  # Left by a build that was killed.
            package.mkdir(parents=True)
            try:
                _build(spec, work / "download", package, progress, quantised=not self._gpu)
                for file in filter(Path.is_file, package.iterdir()):  # ONNX saves weights as owner-only.
                    shutil.copymode(package / "encoder.json", file)
                _write_checksums(package)
                if folder.exists():
                    folder.rename(work / "replaced")
                package.rename(folder)
            finally:
                shutil.rmtree(work, ignore_errors=True)


@cache
def _adapter_checksum() -> str:
    """Return the judge adapter's checksum. It is built into the model, so a new one needs a new build."""
    return str(zlib.crc32(catalog.JUDGE_ADAPTER.read_bytes()))


def _pull_hint(spec: ModelSpec) -> str:
    return f"run: memex model pull {spec.name}"


def _damaged_error(spec: ModelSpec, error: Exception) -> ModelUnavailableError:
    return ModelUnavailableError(
        f"the model {spec.name} does not load ({one_line(error)}); {_pull_hint(spec)}"
    )


@cache
def _folder_name(spec: ModelSpec, in_float: bool) -> str:
    """Return the name of a model's folder. It changes with anything that needs another build."""
    identity = spec.name if spec.needs_torch else f"{spec.location}@{spec.revision}"
    if spec == catalog.JUDGE:
        identity += _adapter_checksum()
    digest = hashlib.sha256(identity.encode()).hexdigest()[:8] + ("-float" if in_float else "")
    return f"{re.sub(r'[^A-Za-z0-9.-]', '-', Path(spec.name).name)}-{digest}.v{_CACHE_VERSION}"


def _build(spec: ModelSpec, downloads: Path, target: Path, progress: Progress, quantised: bool) -> None:
    """Download a model's files, and write what its runtime loads to `target`."""
    if spec.needs_torch:
        from memex.models import pytorch

        pytorch.make_package(spec, downloads, target)
        return

    source = Path(spec.location) if spec.is_folder else downloads
    fetch = (lambda _: None) if spec.is_folder else Download(spec, source, progress).fetch
    from memex.models import static
    from memex.models.onnx import package

    if spec == catalog.RERANKER:
        package.make_reranker_package(spec.name, source, fetch, target, quantised)
    elif spec == catalog.JUDGE:
        package.make_judge_package(spec.name, source, fetch, target, quantised)
    elif static.is_static(source):
        static.make_package(spec.name, source, fetch, target)
    else:
        package.make_package(spec, source, fetch, target, quantised)


def _open(folder: Path, spec: ModelSpec, threads: int, gpu: str | None) -> object:
    """Load a built model with the runtime that its encoder.json names."""
    runtime = json.loads((folder / "encoder.json").read_bytes()).get("runtime")
    if runtime == "pytorch":
        from memex.models.pytorch import TorchEncoder

        return TorchEncoder(folder)
    if runtime == "static":
        from memex.models.static import StaticEncoder

        return StaticEncoder(folder)
    from memex.models.onnx.runtime import Encoder, Hardware, PairClassifier, Reranker

    hardware = Hardware(threads, gpu)
    if runtime == "judge":
        return PairClassifier(folder, hardware)
    return Reranker(folder, hardware) if runtime == "reranker" else Encoder(folder, spec, hardware)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
