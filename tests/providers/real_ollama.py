"""A real Ollama on a loopback port, with two small models made from their published weights."""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.helpers import wait_until

_CACHE = Path(__file__).parents[2] / ".cache" / "ollama"
_CHAT_TEMPLATE = """
TEMPLATE \"\"\"{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
\"\"\"
PARAMETER stop <|im_end|>
"""
_MODELS = {
    "smollm2": ("HuggingFaceTB/SmolLM2-135M-Instruct", _CHAT_TEMPLATE),
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", ""),
}
_DOWNLOAD = """
import sys, huggingface_hub
files = ["*config.json", "model.safetensors", "modules.json", "special_tokens_map.json", "tokenizer.json"]
huggingface_hub.snapshot_download(sys.argv[1], local_dir=sys.argv[2], allow_patterns=files, token=False)
"""


class Ollama(NamedTuple):
    url: str
    chat_model: str
    embed_model: str


@contextmanager
def running(home):
    program = shutil.which("ollama") or shutil.which("ollama", path=_CACHE / "program" / "bin")
    assert program, "there is no ollama; run: make test-ollama"
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OLLAMA_")} | {
        "HOME": str(home),
        "USERPROFILE": str(home),
        "HF_HOME": str(home / "hub"),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_MODELS": str(_CACHE / "models"),
        "OLLAMA_NO_CLOUD": "1",
    }

    def run(*command):
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
        assert done.returncode == 0, done.stderr[-2000:]
        return done.stdout

    def listening():
        assert server.poll() is None, (home / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with (home / "log").open("w") as log:
        server = subprocess.Popen([program, "serve"], env=environment, stdout=log, stderr=log)
    try:
        wait_until(listening)
        made = run(program, "list")
        for name, (repository, template) in _MODELS.items():
            if f"{name}:latest" not in made:
                run(sys.executable, "-c", _DOWNLOAD, repository, home / name)
                _flatten(home / name)
                (home / "Modelfile").write_text(f"FROM ./{name}\n{template}")
                run(program, "create", name, "--file", home / "Modelfile")
                shutil.rmtree(home / name)
        yield Ollama(f"http://127.0.0.1:{port}", *_MODELS)
    finally:
        server.terminate()
        server.wait()


def _flatten(folder):
    """Ollama uploads files by their last name, so the pooling's config.json would replace the model's."""
    if (pooling := folder / "1_Pooling" / "config.json").exists():
        config, modules = folder / "config.json", folder / "modules.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | json.loads(pooling.read_text())))
        modules.write_text(modules.read_text().replace("1_Pooling", "."))
        shutil.rmtree(pooling.parent)
