"""A peer's virtual environment and model files, made on first use."""

import os
import subprocess
import sys
import venv
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

# The peer, and those of its dependencies that decide its results.
_EMBEDDING = ("onnxruntime==1.32.0", "tokenizers==0.23.3")
_REQUIREMENTS = {
    "mem0ai": ("mem0ai==2.2.1", "fastembed==0.10.0", "qdrant-client==1.21.0", *_EMBEDDING),
    "mempalace": ("mempalace==3.11.0", "chromadb==1.5.9", *_EMBEDDING),
}
PEERS = tuple(_REQUIREMENTS)

_MINILM = "Xenova/all-MiniLM-L6-v2"
_MINILM_FILES = (
    "config.json",
    "onnx/model.onnx",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.txt",
)


@dataclass(frozen=True)
class Environment:
    peer: str
    python: Path
    minilm: Path


def prepare(peer: str, cache: Path) -> Environment:
    folder = cache.resolve() / "peers"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "setup.lock"):
        return Environment(peer, _install(peer, folder / peer), _download_minilm(folder / "minilm"))


def _install(peer: str, folder: Path) -> Path:
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    # Written last, so that an interrupted install is done again, as is one with other pins.
    receipt, wanted = folder / "installed.txt", "\n".join(_REQUIREMENTS[peer])
    if not (python.exists() and receipt.exists() and receipt.read_text("utf-8") == wanted):
        print(f"Installing {peer} in {folder}", file=sys.stderr)
        venv.create(folder, clear=True, with_pip=True, symlinks=os.name != "nt")
        subprocess.run([python, "-I", "-m", "pip", "install", "--quiet", *_REQUIREMENTS[peer]], check=True)
        receipt.write_text(wanted, "utf-8")
    return python


def _download_minilm(folder: Path) -> Path:
    """Into one flat folder, which is how both Chroma and FastEmbed read it."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    for name in _MINILM_FILES:
        if not (flat := folder / Path(name).name).exists():
            Path(hf_hub_download(_MINILM, name, local_dir=folder)).replace(flat)
    return folder
