"""Finding and removing credentials. Every repetition is bounded or anchored, so time is linear."""

import math
import re
from collections import Counter
from functools import lru_cache
from typing import Any

from memex.text.patterns import Lazy
from memex.text.private_spans import without_private_spans
from memex.text.secret_places import (
    HARMLESS_KEYS,
    LIKELY_PLACES,
    PART_OF_A_NAME,
    SECRET_NAME,
    SECRET_PLACES,
    VALUE,
)

REDACTED = "[REDACTED]"

_KNOWN_FORMATS = Lazy(
    r"""(?<![A-Za-z0-9_-])(?:
        (?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}\b           # AWS
      | gh[pousr]_[A-Za-z0-9]{20,} | github_pat_\w{20,} # GitHub
      | gl(?:pat|ptt|rt|dt)-[\w-]{20,}                  # GitLab
      | sk-(?=[\w-]{0,60}[A-Z0-9]|(?:ant|proj)-)[\w-]{20,}  # OpenAI, Anthropic
      | (?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{16,}  # Stripe
      | (?:xox[abeoprs]|xapp)-[\w-]{10,}                # Slack
      | AIza[\w-]{30,} | ya29\.[\w.-]{20,} | GOCSPX-[\w-]{20,}  # Google
      | (?:hf|npm|gsk|r8|dop_v1|shpat|lin_api|memex)_[A-Za-z0-9]{30,}
      | (?:pypi|tvly|xai|pplx)-(?=[\w-]{0,60}[A-Z0-9])[\w-]{30,}
      | SG\.[\w-]{16,}\.[\w-]{16,}                      # SendGrid
      | hv[sb]\.[\w-]{24,} | dapi[0-9a-f]{32} | AGE-SECRET-KEY-1[A-Z0-9]{50,}
      | \d{8,10}:AA[\w-]{30,}                           # Telegram
      | eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*                 # JSON web token
    )""",
    re.VERBOSE | re.ASCII,
)

_ASSIGNMENT = Lazy(
    rf"{SECRET_NAME}(?:_(?:base|prod|production|dev|development|test|staging|live|local|value|old|new|\d))?"
    r"\\?[\"']?\]?\*{0,2}(?:: (?:str|string|bytes)(?= ?=))?"
    r"(?P<sign>[ \t]{0,20}(?::=|=>|=(?!=)|:(?!:))(?:\*\*(?= ))?[ \t]{0,20}| is:? |\s{1,40}value: )"
    rf"(?:b(?=[\"']))?{VALUE}",
    re.IGNORECASE,
    needs=PART_OF_A_NAME,
)
_NAMES_A_SECRET = Lazy(rf"{SECRET_NAME}$", re.IGNORECASE, needs=PART_OF_A_NAME)
_PLACEHOLDER = Lazy(
    r"\[REDACTED\].*|\$(?:[A-Z_][A-Z\d_]*\b|[{(]).*|(?:~|\.{1,2})?(?:/[a-z_.-]+){2,}|\{\{.*|\{\w*\}|<.*>|%\(?\w+[%)]s?|\*+|x{3,}|\.{3,}"
    r"|(?i:none|null|nil|true|false|undefined|str|string|int|bool|bytes)"
)
_EXPRESSION = Lazy(
    r"[a-z_][A-Za-z_.]*[(\[].*|[A-Z][A-Za-z]*\[.*|[A-Za-z_]+(?:\.[A-Za-z_]+)+|[a-z]+(?:_[a-z]+)+|[A-Z]+(?:_[A-Z]+)+"
)
_TERM_OF_ART = (
    r"(?i:(?:sha|md|base|utf|aes|rsa|[hre]s|ed|oauth|argon|pbkdf|x|u?int|ipv|v)-?\d{1,5}(?:id|\.\d{1,3})?"
    r"(?:-[a-z]+)*|1password|\d{1,3}-?(?:x|ms|[smhd]|(?:bit|byte|char|character|digit|day|hour|minute)s?))"
)
_PROSE = Lazy(rf"[^\W\d_]+(?:-[^\W\d_]+)*[.:!?]?|\d{{1,3}}|\W+|{_TERM_OF_ART}")
_LETTER_BY_A_DIGIT = Lazy(r"\d(?:[^\w\s]{0,3}[^\W\d]|(?<=[^\d\s]\d))")
# Letters and digits, yet no credential: a ticket, a time, a place, a file, code or a commit.
_NO_CREDENTIAL = Lazy(
    rf"{_TERM_OF_ART}|[A-Z]+-\d+|\d{{4}}-\d\d-\d\d.*|(?:\w+://|[~.]*/).*|[\w./-]+\.[a-z]{{1,4}}(?::\d+)*"
    r"|[\w.]+[(\[].*|[a-z]+(?:_[a-z]+\d{0,3})+|[0-9a-f]{7,12}"
)

_SECRET_HEADERS = ("authorization", "proxy-authorization", "cookie", "set-cookie")
_QUOTES = "\"'`"
_LINE_END = Lazy(r"[ \t]{0,40}(?:#|\r|\n|$)")

_LONGEST_LABEL = 64
_SHORTEST_REPEATED = 4
_SHORTEST_CREDENTIAL = 7
_SHORTEST_KNOWN = 15
_SHORTEST_RANDOM = 24
_PLAIN_SEGMENT = Lazy(r"[a-z][a-z_-]{2,}|[A-Z][a-z]{3,}")
_LONG_TOKEN = Lazy(r"(?<![\w+/-])[A-Za-z0-9+/_-]{24,}={0,2}", re.ASCII)
_WORD_LIKE = Lazy(r"[A-Z]?[a-z]{3,}|[A-Z]{4,}(?![a-z])|(?<![A-Za-z0-9])[0-9a-f]{4,}(?![A-Za-z0-9])|\d{4,}")
_CHECKSUM_PREFIXES = ("sha1-", "sha256-", "sha384-", "sha512-")


def redact(text: str, *, guess: bool = True) -> str:
    """`text` with `<private>` spans and anything that looks like a credential replaced.

    Without `guess`, a token is not taken for one merely because it looks random: a uri's id must stay.
    """
    folded = text.casefold()
    has_long_word = any(len(word) >= _SHORTEST_KNOWN for word in folded.split())
    text = without_private_spans(text, folded, REDACTED)
    text = _KNOWN_FORMATS.re.sub(REDACTED, text) if has_long_word else text
    for pattern in SECRET_PLACES.possible_in(folded):
        text = pattern.sub(_hide_value, text)
    if _ASSIGNMENT.may_match(folded) and any(sign in folded for sign in ("=", ":", " is ")):
        text = _ASSIGNMENT.re.sub(_hide_assigned_value, text)
    # Only a word of letters and digits can look like a credential.
    if (likely := LIKELY_PLACES.possible_in(folded)) and _LETTER_BY_A_DIGIT.re.search(text):
        for pattern in likely:
            text = pattern.sub(_hide_if_a_credential, text)
    return _LONG_TOKEN.re.sub(_hide_if_random, text) if guess and has_long_word else text


# In a bulk write, the same speakers, threads and tags come again and again.
_redact_label = lru_cache(maxsize=256)(redact)


def redact_json(value: Any) -> Any:
    """Like `redact`, for every string in a JSON value and every value under a name such as `password`."""
    if isinstance(value, str):
        return _redact_label(value) if len(value) <= _LONGEST_LABEL else redact(value)
    if isinstance(value, list | tuple):
        return type(value)(map(redact_json, value))
    if isinstance(value, dict):
        return {redact(key): _redact_field(key, item) for key, item in value.items()}
    return value


def _redact_field(name: str, value: Any) -> Any:
    """Under a plural, a number is a count: `"tokens": 5`."""
    is_secret = names_a_secret(name) or name.lower() in _SECRET_HEADERS
    if is_secret and type(value) in (str, int, list, dict):
        return REDACTED
    return REDACTED if isinstance(value, list) and names_a_secret(name.rstrip("sS")) else redact_json(value)


def redact_together(command: str, output: str) -> tuple[str, str]:
    """Like `redact` for each. A secret in the command also leaves the output, which may repeat it bare."""
    cleaned = redact(command)
    first, *rest = cleaned.split(REDACTED)
    position = len(first)
    for kept in rest:
        end = command.find(kept, position + 1) if kept else len(command)
        if end - position >= _SHORTEST_REPEATED:
            output = output.replace(command[position:end], REDACTED)
        position = end + len(kept)
    return cleaned, redact(output)


def names_a_secret(name: str) -> bool:
    return bool(_NAMES_A_SECRET.search(name))


def _hide_value(match: re.Match[str]) -> str:
    value = match["secret"]
    quote = (
        2
        if value.startswith('\\"')
        else int(len(value) > 2 and value[0] in _QUOTES and value[-1] == value[0])
    )
    secret = value[quote:-quote] if quote else value.rstrip(",;.)}")
    if (
        not secret
        or _PLACEHOLDER.re.fullmatch(value.strip(_QUOTES + ",;"))
        or _PLACEHOLDER.re.fullmatch(secret)
    ):
        return match[0]
    start = match.start("secret") - match.start() + quote
    return match[0][:start] + REDACTED + match[0][start + len(secret) :]


def _hide_assigned_value(match: re.Match[str]) -> str:
    """Quoted values, and those in shell or config syntax, always go. Code and prose stay."""
    value, sign, name = match["secret"].rstrip(",;.)}"), match["sign"], match[0].lower()
    before = match.string[max(0, match.start() - 1) : match.start()]
    named = match.string[max(0, match.start() - _LONGEST_LABEL) : match.start() + 1].lower()
    if name.startswith("_key", 1) and named.endswith(HARMLESS_KEYS):
        return match[0]
    if not value or value[0] in _QUOTES + "\\":
        return _hide_value(match)
    ends_line = _LINE_END.re.match(match.string, match.end()) and value == match["secret"]
    in_shell = sign == "=" and match[0][0].isupper()
    in_config = (
        ends_line
        and sign.strip() != "is"
        and " = " not in sign
        and (before in ("_", ".") or name.startswith("passw"))
    )
    if not (in_shell or in_config) and (
        _EXPRESSION.re.fullmatch(value) or name.startswith(value.lower() + "=")
    ):
        return match[0]
    return match[0] if sign != "=" and not in_config and _PROSE.re.fullmatch(value) else _hide_value(match)


def _hide_if_a_credential(match: re.Match[str]) -> str:
    value = match["secret"].rstrip(",;.)}!?:").strip(_QUOTES + "*")
    is_mixed = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
    if len(value) < _SHORTEST_CREDENTIAL or not is_mixed or _NO_CREDENTIAL.re.fullmatch(value):
        return match[0]
    return _hide_value(match)


def _hide_if_random(match: re.Match[str]) -> str:
    """A path is judged segment by segment; a key in base64 may hold slashes too."""
    segments = match[0].split("/")
    is_path = sum(bool(_PLAIN_SEGMENT.re.fullmatch(segment)) for segment in segments) >= 2
    parts = segments if is_path else [match[0]]
    return "/".join(
        REDACTED if len(part) >= _SHORTEST_RANDOM and _looks_random(part) else part for part in parts
    )


def _looks_random(token: str) -> bool:
    """Mixed case and digits, varied, and not made of words. Hashes and UUIDs have one case and pass."""
    if token.startswith(_CHECKSUM_PREFIXES) or token in (token.lower(), token.upper()):
        return False
    letters = re.sub(r"[^A-Za-z0-9]", "", token)
    if (letters.isalpha() and len(letters) < 32) or len(letters) < 0.83 * len(token.rstrip("=")):
        return False
    if sum(map(len, _WORD_LIKE.re.findall(token))) > 0.62 * len(letters):
        return False
    entropy = -sum(n / len(letters) * math.log2(n / len(letters)) for n in Counter(letters).values())
    return entropy >= 3.9
