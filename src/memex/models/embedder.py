"""The interface of an embedder, registering a third party's, and estimating its relevance floor."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

from memex.domain.errors import ModelUnavailableError
from memex.domain.plugins import Registry

if TYPE_CHECKING:
    from memex.storage.search.vector_index import Vector


class Embed(Protocol):
    """Returns a vector for each text, as lists or an array. `query` is false for stored text."""

    def __call__(self, texts: Sequence[str], /, *, query: bool) -> Any: ...


class Embedder(Protocol):
    """An embedding model, whose vectors have length one. See `ModelSpec` for `floor` and `unrelated`."""

    floor: float
    unrelated: float

    def embed_passages(self, texts: Sequence[str]) -> "Vector": ...

    def embed_query(self, text: str) -> "Vector": ...


EMBEDDERS = Registry[Embed]("embedder", "memex.embedders", ModelUnavailableError)


def register_embedder(name: str, embed: Embed) -> None:
    """Make `custom/NAME` an embedding model in this process.

    Args:
        name: Up to 64 letters, digits, `.`, `_` or `-`.
        embed: Called as `embed(texts, query=...)`, and returns a vector for each text. `query` is true for
            searches and false for stored text. Vectors need not be normalised, but must all have one width.

    Raises:
        InvalidInputError: The name is malformed, or `embed` is not callable.
    """
    EMBEDDERS.add(name, embed)


# Each question is answered by its own statement and has nothing to do with the others.
_PROBES = (
    ("When do backups run?", "The database is copied to cold storage every night at two."),
    ("What does the cat eat?", "Our kitten only touches salmon and refuses dry food."),
    ("How do I get to the airport?", "Take the express train from the central station to terminal one."),
    ("Why did the build fail?", "Compilation stopped because a header file was missing."),
    ("Who is paying for dinner?", "The restaurant bill goes on the company card tonight."),
    ("Is the medicine safe for children?", "The drug should not be given to patients under twelve."),
    ("What instrument does she play?", "My sister has practised the cello since primary school."),
    ("When are tomatoes planted?", "Seedlings go into the garden after the last frost in May."),
)
QUESTIONS, STATEMENTS = zip(*_PROBES, strict=True)


def calibrate(embedder: Embedder) -> tuple[float, float]:
    """Return an embedder's `floor` and `unrelated` cosines, estimated from a few probe texts."""
    import numpy as np

    questions = np.stack([embedder.embed_query(question) for question in QUESTIONS])
    return floors(questions, embedder.embed_passages(STATEMENTS))


def floors(questions: "Vector", statements: "Vector") -> tuple[float, float]:
    """Return `floor` and `unrelated` from the vectors of the probes.

    `unrelated` is the mean cosine of mismatched pairs. `floor` lies three quarters of the way from there to
    the mean of matched pairs, as the measured floors of the built-in models do.
    """
    import numpy as np

    cosines = questions @ statements.T
    is_answer = np.eye(len(_PROBES), dtype=bool)
    related, unrelated = float(cosines[is_answer].mean()), float(cosines[~is_answer].mean())
    unrelated = min(unrelated, 0.999)  # Search divides by the distance between the two.
    return unrelated + max((related - unrelated) * 3 / 4, (1 - unrelated) / 10), unrelated
