"""A relevance floor for a model that has no measured one."""

from typing import TYPE_CHECKING

from memex.models.embedder import Embedder

if TYPE_CHECKING:
    from memex.storage.vector_index import Vector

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
    import numpy as np

    questions = np.stack([embedder.embed_query(question) for question in QUESTIONS])
    return floors(questions, embedder.embed_passages(STATEMENTS))


def floors(questions: "Vector", statements: "Vector") -> tuple[float, float]:
    """`floor` and `unrelated`, placed among the probes' cosines as the built-in models' measured ones lie."""
    import numpy as np

    cosines = questions @ statements.T
    own = np.eye(len(_PROBES), dtype=bool)
    related, unrelated = float(cosines[own].mean()), float(cosines[~own].mean())
    unrelated = min(unrelated, 0.999)  # Search divides by the distance between the two.
    return unrelated + max((related - unrelated) * 3 / 4, (1 - unrelated) / 10), unrelated
