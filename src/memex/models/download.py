"""Fetching a model's files from Hugging Face."""

import logging
import os
from pathlib import Path
from typing import Any

from memex.domain.errors import ModelUnavailableError, one_line
from memex.domain.records import Progress
from memex.models.catalog import NAMED, ModelSpec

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
