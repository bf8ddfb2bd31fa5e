"""What the models said, kept between runs, so that each run can import into new knowledge bases.

The public API has no such cache, so this wraps the encoder, the reranker and the judge.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from unittest.mock import patch

import apsw
import numpy as np

from memex.models.onnx.runtime import Encoder, PairClassifier, Reranker

_PROBE = "Which vectors are these?"


@contextmanager
def cached_models(file: Path) -> Iterator[None]:
    file.parent.mkdir(parents=True, exist_ok=True)
    embed, embed_query, score = Encoder.embed_passages, Encoder.embed_query, Reranker.score
    chances = PairClassifier.chances

    # Any change to a model, or to how it runs, changes its answer to the probe, and with that every key.
    @cache
    def fingerprint(model: Encoder | Reranker | PairClassifier) -> bytes:
        if isinstance(model, PairClassifier):
            return np.asarray(chances(model, [(_PROBE, _PROBE)]), "<f4").tobytes()
        answer = embed_query(model, _PROBE) if isinstance(model, Encoder) else score(model, _PROBE, [_PROBE])
        return np.asarray(answer, "<f4").tobytes()

    def recall(prefix: bytes, texts: Sequence[str], compute: Callable[[list[str]], object]) -> np.ndarray:
        keys = [hashlib.sha256(prefix + text.encode()).digest() for text in texts]
        known = {key: row[0] for key in keys for row in db.execute("SELECT v FROM kept WHERE k = ?", (key,))}
        if new := {key: text for key, text in zip(keys, texts, strict=True) if key not in known}:
            rows = np.asarray(compute(list(new.values())), "<f4").reshape(len(new), -1)
            fresh = dict(zip(new, map(bytes, rows), strict=True))
            with db:
                db.executemany("INSERT OR IGNORE INTO kept VALUES (?, ?)", fresh.items())
            known |= fresh
        return np.stack([np.frombuffer(known[key], "<f4") for key in keys])

    def passages(encoder: Encoder, texts: Sequence[str]) -> np.ndarray:
        return recall(fingerprint(encoder), texts, lambda new: embed(encoder, new))

    def query(encoder: Encoder, text: str) -> np.ndarray:
        return recall(b"query" + fingerprint(encoder), [text], lambda _: embed_query(encoder, text))[0]

    def scores(reranker: Reranker, asked: str, texts: Sequence[str]) -> list[float]:
        prefix = fingerprint(reranker) + asked.encode() + b"\0"
        return recall(prefix, texts, lambda new: score(reranker, asked, new))[:, 0].tolist()

    def verdicts(judge: PairClassifier, pairs: Sequence[tuple[str, str]]) -> list[list[float]]:
        by_text = {"\0".join(pair): pair for pair in pairs}
        texts = list(map("\0".join, pairs))
        return (
            recall(
                fingerprint(judge), texts, lambda new: chances(judge, [by_text[text] for text in new])
            ).tolist()
            if pairs
            else []
        )

    with (
        closing(apsw.Connection(str(file))) as db,
        patch.multiple(Encoder, embed_passages=passages, embed_query=query),
        patch.object(Reranker, "score", scores),
        patch.object(PairClassifier, "chances", verdicts),
    ):
        db.set_busy_timeout(10_000)
        db.execute("PRAGMA synchronous = OFF; CREATE TABLE IF NOT EXISTS kept (k BLOB PRIMARY KEY, v BLOB)")
        yield
