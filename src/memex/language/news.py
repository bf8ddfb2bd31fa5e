"""Tells a sentence that may bring news from small talk, to spare the judge most turns of a conversation.

It is a logistic regression on words and pairs of words, which `training/news.py` fits.
"""

import json
import re
from functools import cache
from itertools import pairwise
from pathlib import Path

WEIGHTS_FILE = Path(__file__).with_name("news_weights.json")
# Every sentence has this cue, so its weight is the bias.
ALWAYS = ""
MIN_LOG_ODDS = -0.5

_TOKEN = re.compile(r"[a-z]+(?:'[a-z]+)?|[0!]")
_ALIKE = str.maketrans("123456789’", "000000000'")


def may_be_news(sentence: str) -> bool:
    """True if a sentence may say that something has changed, or how it stands now."""
    weights = _weights()
    return sum(weights.get(cue, 0) for cue in cues(sentence)) > MIN_LOG_ODDS


def cues(sentence: str) -> list[str]:
    """Return a sentence's distinct words and pairs of words. All digits count as one word."""
    tokens = _TOKEN.findall(sentence.lower().translate(_ALIKE))
    return list(dict.fromkeys([ALWAYS, *tokens, *map(" ".join, pairwise(tokens))]))


@cache
def _weights() -> dict[str, float]:
    weights: dict[str, float] = json.loads(WEIGHTS_FILE.read_bytes())
    return weights
