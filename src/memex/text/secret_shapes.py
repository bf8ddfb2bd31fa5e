"""What a value looks like: a credential, or a placeholder, code or a word."""

import math
from collections import Counter
from itertools import pairwise

from memex.text.patterns import Lazy
from memex.text.words import EVERYDAY_WORDS, STOP_WORDS, word_set

MIN_CREDENTIAL_LENGTH = 6
MIN_KEY_LENGTH = 12
MIN_RANDOM_LENGTH = 24
MAX_JUDGED_LENGTH = 100

_PLACEHOLDER = Lazy(
    r"\[REDACTED\]?.*|\$(?:[A-Z_][A-Z\d_]*\b|[a-z_]+$|\d$|[{(]|env:).*|(?:~|\.{1,2})?(?:/[a-z_.-]+){2,}|[#]?\{\{.*"
    r"|#?\{[\w.()\[\]]*\}|<.*>|%\(?\w+[%)]s?|%[sdvq].*|\{\w*[}!:].*|[\W_]+|[xX]{3,}|.{0,12}(?:\.{3}|…|\*{3,}|x{5,})"
    r"|(?i:none|null|nil|true|false|yes|no|undefined|str|string|int|bool|boolean|bytes|text|any|number"
    r"|(?:your|insert|replace|enter)[_ -].*|.*[_-]here)"
)
_EXPRESSION = Lazy(
    r"[&*!(]*(?:self\.\w+|[a-z_][\w.]*[(\[{].*|[A-Z][A-Za-z_.]*(?:[\[{<]|\((?:\)|[\"']|[a-z_]+[,.()]|$)).*"
    r"|[A-Za-z_]+\d{0,2}(?:(?:\??\.|::|->)[A-Za-z_]+\d{0,3})+(?:[(\[!].*)?)|[\[{(].*"
)
# Keeps the time of a pattern bounded.
_IS_SHORT = rf"(?=.{{1,{MAX_JUDGED_LENGTH}}}\Z)"
_TERM_OF_ART = (
    r"(?:sha|md|base|utf|aes|rsa|[hrep]s|ed|oauth|argon|pbkdf|pkcs|x|u?int|float|ipv|v|tls|ssl|http|rfc|iso|win"
    r"|python|py|node|go|java|php|psycopg|sqlite|boto|urllib|arm|amd|secp|curve|chacha|poly|blake|fido|wpa|cp"
    r"|auth|ec|s|k|i|log|bcrypt|gpt|latin|crc|web|b)[_-]?\d{1,5}(?:id|[a-z]\d?|(?:\.\d{1,3})+)?"
)
# Letters and digits, yet no credential: a term, amount, ticket, time, place, file, address or commit.
_ORDINARY = Lazy(
    rf"{_IS_SHORT}(?:"
    rf"(?i:(?:[a-z]+[_-])*{_TERM_OF_ART}(?:[_-](?:[a-z]+|{_TERM_OF_ART}))*|1password"
    r"|[~<>+-]?[\d.,:/x-]+-?(?:[a-z]{1,3}|(?:bit|byte|char|character|digit|day|hour|minute|second|word)s?)?)"
    r"|[A-Z]+-\d+|\d{4}-\d\d-\d\d.*|(?:\w+://|[~.]*/|--?[a-z]|[A-Z]:\\).*|[\w./@-]+\.[a-z]{1,5}(?:[:#][\dL:-]+)?"
    r"|[\w.]*[A-Za-z]\d{0,3}[(\[].*|[a-z]+\d{0,3}(?:[_./][a-z]+\d{0,3})+|[A-Z]+\d{0,3}(?:_[A-Z\d]+)+"
    r"|[0-9a-f]{7,12}|#[0-9a-fA-F]+|[\w/@.-]+[@:=-]v?\d+(?:\.\d+)+.*|[a-z][\w.-]*:\d+|.*\\[nrtxu].*|.*%[\d.]*[sdvfq]\b.*)"
)
_TERM_IN_A_NAME = Lazy(
    r"(?:OAuth|S[Hh][Aa]|[Bb]ase|U[Tt][Ff]|I[Pp]v|Ed|[Ii]nt|Float|Argon|AES|M[Dd]|PKCS|HTTP|[VXS])\d+(?![a-z\d])"
)
_CAMEL_CASE = Lazy(r"[a-z]*(?:[A-Z][a-z]{2,})*[A-Z]{0,5}")
# Code and markup: attributes, paths, links, arithmetic and escapes.
_CODE = Lazy(
    rf"{_IS_SHORT}(?:"
    r"\.?[A-Za-z_]+\d{0,3}(?:\.[A-Za-z_]+(?:\d+[A-Za-z_]*|\d+v\d+)?)+|\.\w+|.*\.[a-z]{2,4}[/#].*|[\w.-]+(?:/[\w.()-]*){2,}|[a-z]{2}/[0-9a-f]+/?"
    r"|\w+[*~]\d(?:\W.*)?|\d\*.*|.*%[0-9A-F]{2}.*|[A-Za-z]+@\d{1,2}|\d{1,4}-[^\W\d]+|\d+/.*"
    r"|rfc\d+#.*|(?:[Tt]est[A-Z_]\w*|\w+_[A-Z][a-z]+[A-Z]\w*)(?:/.*)?)"
)
_INNER_SYMBOL = Lazy(r"^[A-Za-z]+[@$]+[A-Za-z]+[!?]*$|[A-Za-z][!#%^&][A-Z][a-z]+[!?]")
_SYLLABLES = Lazy(r"[A-Z]?[a-z]{4,}|[A-Z][a-z]{2,}")
_HEX = Lazy(r"(?:0x)?[0-9a-f]{16,}|[0-9A-F]{16,}|(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")
_KEY_CHARACTERS = Lazy(r"[A-Za-z0-9+/_.~|:-]+={0,2}")
_WORD_LIKE = Lazy(r"[A-Z]?[a-z]{3,}|[A-Z]{4,}(?![a-z])|(?<![A-Za-z0-9])[0-9a-f]{4,}(?![A-Za-z0-9])|\d{4,}")
_CHECKSUM_PREFIXES = ("sha1-", "sha256-", "sha384-", "sha512-")
# Words that describe a password, as in "the password is wrong".
_PASSWORD_DESCRIPTIONS = word_set(
    """
    wrong right bad short same similar equal clear obvious useless legit current exact active
    correct incorrect invalid valid empty blank weak strong secure insecure safe unsafe secret private public
    optional mandatory necessary unknown known sent shown hidden given taken written forgotten lost stolen
    kept reset null fine okay ok ready present absent visible plain plaintext random unique sensitive
    default stale broken gone elsewhere below attached identical simple complex temporary sure thanks yes
    done skip later nope cancel continue none
    """
)


def is_placeholder(value: str) -> bool:
    """True for what stands in for a secret: a variable, a template, a path, a type or a mask."""
    return not value or bool(_PLACEHOLDER.re.fullmatch(value))


def is_expression(value: str) -> bool:
    """True for code that yields a value: a call, an index, an attribute or a literal collection."""
    return bool(_EXPRESSION.re.fullmatch(value))


def is_plain_word(word: str) -> bool:
    """True for a word that is likelier to be part of a sentence than to be a password."""
    word = word.lower().rpartition("-")[2]
    return (
        word in STOP_WORDS
        or word in EVERYDAY_WORDS
        or word in _PASSWORD_DESCRIPTIONS
        or word.endswith(("ed", "ing", "ly", "able", "ible", "n't"))
    )


def is_credential(word: str) -> bool:
    """True for a word that mixes letters with digits or symbols as a password does, and is nothing else."""
    if len(word) < MIN_CREDENTIAL_LENGTH or not any(map(str.isalpha, word)):
        return False
    if not (any(map(str.isdigit, word)) or _INNER_SYMBOL.re.search(word)):
        return False
    if word.isalnum() and _CAMEL_CASE.re.fullmatch(_TERM_IN_A_NAME.re.sub("Term", word)):
        return False
    word = word[:MAX_JUDGED_LENGTH]
    return not (is_placeholder(word) or _ORDINARY.re.fullmatch(word) or _CODE.re.fullmatch(word))


def is_hexadecimal(word: str) -> bool:
    """True for a long hexadecimal number or a UUID. Only its label tells a key from a hash or an id."""
    return bool(_HEX.re.fullmatch(word))


def is_key(word: str) -> bool:
    """True for a word that looks machine-generated: its letters, digits and capitals keep alternating."""
    if len(word) < MIN_KEY_LENGTH or not _KEY_CHARACTERS.re.fullmatch(word):
        return False
    if len(word) >= MIN_RANDOM_LENGTH and "/" not in word and is_random(word):
        return True
    kinds = [character.isdigit() + 2 * character.isupper() for character in word if character.isalnum()]
    changes = sum(kind != following and (kind, following) != (2, 0) for kind, following in pairwise(kinds))
    is_worded = not word.islower() and sum(map(len, _SYLLABLES.re.findall(word))) > 0.6 * len(kinds)
    return changes >= max(3, len(kinds) / 5) and not is_worded and is_credential(word)


def is_random(token: str) -> bool:
    """True for mixed case and digits, varied, and not made of words. Hashes and UUIDs have one case."""
    if token.startswith(_CHECKSUM_PREFIXES) or token in (token.lower(), token.upper()):
        return False
    letters = "".join(filter(str.isalnum, token))
    if (letters.isalpha() and len(letters) < 32) or len(letters) < 0.83 * len(token.rstrip("=")):
        return False
    if sum(map(len, _WORD_LIKE.re.findall(token))) > 0.62 * len(letters):
        return False
    entropy = -sum(n / len(letters) * math.log2(n / len(letters)) for n in Counter(letters).values())
    return entropy >= 3.9
