"""How many ways of writing a secret get past redaction.

`python -m benchmarks.secrets_missed [FILE...]` prints each form that let a value through. A form is a line of
a file in `secret_forms/`, where `⏎` is a line break and `§kind§` is a made-up secret.
"""

import base64
import random
import re
import string
import sys
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

from memex.text.secrets import redact

FORMS = Path(__file__).with_name("secret_forms")
DRAWS = 5
MIN_LEAKED_LENGTH = 4
WORDS = ("walrus", "quince", "fjord", "pelican", "saffron", "tundra", "bramble", "gecko", "marzipan", "otter")


def _password(chance: random.Random) -> str:
    first, second = chance.sample(WORDS, 2)
    number = chance.randrange(10, 9999)
    return chance.choice(
        [
            f"{first}{number}",
            f"{first.title()}{number}!",
            f"{first.title()}{second.title()}{number}",
            f"{first}-{second}-{number}",
            f"{first.title().replace('a', '4').replace('o', '0').replace('e', '3')}#{number}",
            "Q" + "".join(chance.choices(string.ascii_letters + string.digits, k=9)) + "7x",
        ]
    )


MAKERS: dict[str, Callable[[random.Random], str]] = {
    "pw": _password,
    "word": lambda chance: "".join(chance.sample(WORDS, 2)),
    "phrase": lambda chance: " ".join(chance.sample(WORDS, 4)),
    "pin": lambda chance: str(chance.randrange(100_000, 999_999)),
    "key": lambda chance: "".join(chance.choices(string.ascii_lowercase + string.digits * 2, k=20)),
    "hex": lambda chance: chance.randbytes(16).hex(),
    "b64": lambda chance: base64.b64encode(chance.randbytes(32)).decode(),
    "uuid": lambda chance: str(uuid.UUID(bytes=chance.randbytes(16))),
}


def forms_in(path: Path) -> list[str]:
    return [line for line in path.read_text("utf-8").splitlines() if line and not line.startswith("## ")]


def leaks(form: str) -> Iterator[str]:
    """Yield the redacted text of each draw in which any part of a secret is left."""
    for draw in range(DRAWS):
        chance = random.Random(f"{draw} {form}")
        parts = form.replace("⏎", "\n").split("§")
        parts[1::2] = secrets = [MAKERS[kind](chance) for kind in parts[1::2]]
        cleaned = redact("".join(parts))
        pieces = [piece for secret in secrets for piece in re.findall(r"\w+", secret)]
        if any(
            len(piece) >= MIN_LEAKED_LENGTH and piece in cleaned and piece not in form for piece in pieces
        ):
            yield cleaned


def main() -> None:
    for path in map(Path, sys.argv[1:] or sorted(FORMS.glob("*.txt"))):
        results = [list(leaks(form)) for form in forms_in(path)]
        for leaked in filter(None, results):
            print(f"  {len(leaked)}/{DRAWS} {leaked[0]!r}")
        forms, values = sum(map(bool, results)), sum(map(len, results))
        print(
            f"{path.name}: {forms} of {len(results)} forms let a value through ({forms / len(results):.1%}); "
            f"{values} of {len(results) * DRAWS} values ({values / len(results) / DRAWS:.1%})"
        )


if __name__ == "__main__":
    main()
