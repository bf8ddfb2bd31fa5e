import re
from pathlib import Path

import pytest
from snowballstemmer.english_stemmer import EnglishStemmer


def test_both_stemmers_give_the_same_stems():
    """Stems are stored, and a knowledge base may be read by a Python that has the other stemmer."""
    compiled = pytest.importorskip("Stemmer").Stemmer("english")
    manual = " ".join(page.read_text("utf-8") for page in (Path(__file__).parents[2] / "docs").glob("*.md"))
    words = sorted(set(re.findall(r"[\w']+", manual.casefold())))
    assert len(words) > 2000
    assert EnglishStemmer().stemWords(words) == compiled.stemWords(words)
