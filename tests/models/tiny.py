"""A BERT with random weights, and a stand-in for the hub that serves it on loopback."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from safetensors.numpy import save_file

from memex.models.extras import is_installed

WIDTH = 32
WORDS = ["[UNK]", *"the cache lives in redis cat sat".split()]  # noqa: SIM905
COMMIT = "a" * 40

needs_onnx_runtime = pytest.mark.skipif(not is_installed("onnxruntime"), reason="ONNX Runtime is absent")


def write_model(folder, **config):
    folder.mkdir()
    random = np.random.default_rng(0)
    shapes = {f"embeddings.{table}_embeddings": (64, WIDTH) for table in ("word", "position", "token_type")}
    layer = "encoder.layer.0"
    for part in ("self.query", "self.key", "self.value", "output.dense"):
        shapes[f"{layer}.attention.{part}"] = (WIDTH, WIDTH)
    shapes |= {f"{layer}.{part}.dense": (WIDTH, WIDTH) for part in ("intermediate", "output")}
    for block in ("embeddings", f"{layer}.attention.output", f"{layer}.output"):
        shapes[f"{block}.LayerNorm"] = (WIDTH,)
    weights = {
        f"{name}.weight": random.normal(size=shape).astype(np.float32) for name, shape in shapes.items()
    }
    save_file(weights, folder / "model.safetensors")
    sizes = {
        "hidden_size": WIDTH,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "max_position_embeddings": 64,
        "layer_norm_eps": 1e-12,
    }
    (folder / "config.json").write_text(
        json.dumps({"model_type": "bert", "hidden_act": "gelu", **sizes, **config})
    )
    tokenizer = {
        "version": "1.0",
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {
            "type": "WordLevel",
            "vocab": {word: n for n, word in enumerate(WORDS)},
            "unk_token": "[UNK]",
        },
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


@contextmanager
def hub(folder):
    """Yields its URL and the list of the files that were downloaded."""
    downloads = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            name = self.path.partition("?")[0].rpartition("/")[2]
            listing = {
                "id": "example/tiny",
                "sha": COMMIT,
                "siblings": [{"rfilename": f.name} for f in folder.iterdir()],
            }
            body = (
                json.dumps(listing).encode()
                if self.path.startswith("/api/")
                else (folder / name).read_bytes()
            )
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
            self.end_headers()
            return name, body

        def do_GET(self):
            name, body = self.do_HEAD()
            downloads.append(name)
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", downloads
        finally:
            server.shutdown()
