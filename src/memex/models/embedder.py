"""The interface of an embedder, registering a third party's, and estimating its relevance floor."""

from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, Protocol

from memex.domain.errors import ModelUnavailableError
from memex.domain.plugins import Registry

if TYPE_CHECKING:
    from memex.storage.search.vector_index import Vector


class Embed(Protocol):
    """Returns a vector for each text, as lists or an array. `query` is false for stored text."""

    def __call__(self, texts: Sequence[str], /, *, query: bool) -> Any: ...


class Embedder(Protocol):
    """An embedding model, whose vectors have length one. See `ModelSpec` for its attributes."""

    floor: float
    unrelated: float
    is_english_only: bool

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
# The first three questions again, in languages of which any multilingual model knows at least one.
_TRANSLATIONS = (
    ("Wann laufen die Sicherungen?", "Was frisst die Katze?", "Wie komme ich zum Flughafen?"),
    ("¿Cuándo se hacen las copias de seguridad?", "¿Qué come el gato?", "¿Cómo llego al aeropuerto?"),
    ("Когда создаются резервные копии?", "Что ест кошка?", "Как добраться до аэропорта?"),
    ("备份什么时候运行？", "猫吃什么？", "怎么去机场？"),
)
STATEMENTS = tuple(statement for _, statement in _PROBES)
QUESTIONS = (*(question for question, _ in _PROBES), *chain(*_TRANSLATIONS))
# How well a translation finds its answer, as a share of how well the English does. The built-in English
# models reach about 0.2, and the multilingual one about 1.
_MIN_TRANSLATED_SHARE = 0.5


def calibrate(embedder: Embedder) -> tuple[float, float, bool]:
    """Return an embedder's `floor`, `unrelated` and `is_english_only`, estimated from a few probe texts."""
    import numpy as np

    questions = np.stack([embedder.embed_query(question) for question in QUESTIONS])
    return estimate(questions, embedder.embed_passages(STATEMENTS))


def estimate(questions: "Vector", statements: "Vector") -> tuple[float, float, bool]:
    """Return `floor`, `unrelated` and `is_english_only` from the vectors of the probes.

    `unrelated` is the mean cosine of mismatched pairs. `floor` lies three quarters of the way from there to
    the mean of matched pairs, as the measured floors of the built-in models do.
    """
    import numpy as np

    def means(cosines: "Vector") -> tuple[float, float]:
        is_answer = np.eye(len(cosines), len(_PROBES), dtype=bool)
        return float(cosines[is_answer].mean()), float(cosines[~is_answer].mean())

    english, translated = np.split(questions @ statements.T, [len(_PROBES)])
    related, unrelated = means(english)
    best_gap = max(right - wrong for right, wrong in map(means, np.split(translated, len(_TRANSLATIONS))))
    is_english_only = best_gap < _MIN_TRANSLATED_SHARE * (related - unrelated)
    unrelated = min(unrelated, 0.999)  # Search divides by the distance between the two.
    return unrelated + max((related - unrelated) * 3 / 4, (1 - unrelated) / 10), unrelated, is_english_only
