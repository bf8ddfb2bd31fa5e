"""Seeded input that gets deep into a parser: pieces that its own patterns match, and real samples, spoilt."""

import json
import random
import re
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from hypothesis import settings

import memex
from stress import pumps

# Each matches as a plain letter or digit somewhere, and is none to `int` or `lower`.
_LOOK_ALIKES = {"s": "ſ", "i": "İı", "k": "\u212a", "1": "٣²９0", " ": "\xa0\n\u2028\t", "'": "’"}
_ODD = [
    *"\"'`\\*[](){}<>|#%:/.,-\r\n\x1b\x7f\ufeff\u200d\u0301ßǅ東🙂",
    "NOT",
    "9" * 30,
    "0000",
    "9999",
    "2026",
    "31",
]
_ODD_VALUES = [
    None,
    True,
    0,
    -1,
    1e308,
    10**30,
    float("nan"),
    "",
    "\0",
    "\ud800",
    "~nobody",
    "x" * 5000,
    [],
    {},
]


_ODD_NUMBERS = ["0", "00", "-1", "13", "24", "32", "60", "99", "0001", "1969", "9999", "1e999", "9" * 30, "٣"]


def chances(share):
    """As many as the Hypothesis profile asks for, times `share`, so that `make stress` runs far more."""
    return map(random.Random, range(max(1, int(settings().max_examples * share))))


@contextmanager
def refusal_or_success(given, may_refuse=True):
    """Any other error is a crash, and so is a database's complaint, or a refusal that only names a crash."""
    try:
        yield
    except Exception as error:
        is_clear = isinstance(error, memex.InvalidInputError | memex.NotFoundError)
        if not (may_refuse and is_clear and not re.match(r"cannot read .* \(\w+: ", str(error))):
            error.add_note(f"The input was {given!r}")
            raise


def text(chance, *packages):
    pieces = []
    for _ in range(chance.randint(1, 6)):
        kind = chance.random()
        if kind < 0.6:
            pieces.append(pumps.matching(chance.choice(_patterns(chance.choice(packages))), chance))
        else:
            pieces.append(chance.choice(_ODD) if kind < 0.75 else sentence(chance))
    return disguised(chance, "".join(piece + chance.choice(["", " ", " ", ". ", "\n"]) for piece in pieces))


def sentence(chance):
    """A real statement, with some words dropped, or taken from another."""
    words, others = (chance.choice(_statements()).split() for _ in range(2))
    for _ in range(chance.randint(0, 4)):
        start = chance.randrange(len(words) + 1)
        words[start : start + chance.randint(0, 2)] = chance.choices(
            [*others, *_ODD[:12]], k=chance.randint(0, 2)
        )
    return " ".join(words)


def disguised(chance, plain):
    rate = chance.choice([0, 0, 0.1, 0.5])
    plain = re.sub(r"1+", lambda ones: "".join(chance.choices("0011239", k=len(ones[0]))), plain)
    return "".join(
        chance.choice(_LOOK_ALIKES.get(each, each)) if chance.random() < rate else each for each in plain
    )


def spoilt_json(chance, value, words):
    """About two of its values are dropped, or become something else. `words` makes a text."""
    rate = 2 / len(re.findall("[:,]", json.dumps(value)) or [0])

    def spoil(inner):
        if chance.random() < rate:
            return chance.choice([chance.choice(_ODD_VALUES), words(), [inner], {"text": inner}])
        if isinstance(inner, dict):
            return {key: spoil(each) for key, each in inner.items() if chance.random() > rate / 2}
        return list(map(spoil, inner)) if isinstance(inner, list) else inner

    return spoil(value)


def spoilt_text(chance, whole, *packages):
    """A few of its numbers, values, lines or tags change, in ways that leave most formats readable."""
    for _ in range(chance.randint(1, 3)):
        pattern = chance.choice(
            [r"\d+", r"\d+", r'(?<==")[^"]*', r"(?<=>)[^<]+", r"<[^<>]+>", r".*\n", r"\w+"]
        )
        if found := list(re.finditer(pattern, whole)):
            piece, other = chance.choices(found, k=2)
            others = [other[0], piece[0] * 2, "", text(chance, *packages)]
            new = chance.choice(_ODD_NUMBERS if piece[0].isdigit() and chance.random() < 0.8 else others)
            whole = whole[: piece.start()] + new + whole[piece.end() :]
    return whole


def saved(chance, whole):
    """The bytes of a text, as one program or another would save it, and perhaps damaged."""
    whole = whole.replace("\n", chance.choice(["\n", "\n", "\n", "\r\n", "\r"]))
    encoding = chance.choice(["utf-8"] * 5 + ["utf-8-sig", "utf-16", "cp1252"])
    data = whole.encode(encoding, "replace")
    return spoilt_bytes(chance, data) if chance.random() < 0.4 else data


def spoilt_pages(chance, data):
    """A database with a few bytes overwritten."""
    data = bytearray(data)
    filled = [position for position, byte in enumerate(data) if byte]
    for position in chance.sample(filled, chance.choice([1, 3, 20])):
        data[position] = chance.randrange(256)
    return bytes(data)


def spoilt_bytes(chance, data):
    for _ in range(chance.choice([0, 0, 1, 3])):
        start = chance.randrange(len(data) + 1)
        insert = chance.choice([b"", chance.randbytes(1), chance.choice(_ODD).encode(), b"[" * 3000])
        data = data[:start] + insert + data[start + chance.choice([0, 1, 20, len(data)]) :]
    return data


@cache
def _patterns(package):
    return [use.pattern for use in pumps.uses(f"memex.{package}")]


@cache
def _statements():
    files = sorted((Path(__file__).parents[1] / "graph").glob("*.jsonl"))
    return [json.loads(line)["text"] for file in files for line in file.read_text("utf-8").splitlines()]
