"""Finding and removing credentials. Every repetition is bounded or anchored, so time is linear."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from memex.text import secret_shapes as shapes
from memex.text.patterns import Lazy, without_colours
from memex.text.private_spans import without_private_spans
from memex.text.secret_labels import labelled_values
from memex.text.secret_names import SECRET, grade_of, words_of
from memex.text.secret_places import LIKELY_PLACES, SECRET_PLACES, Span
from memex.text.words import word_set

REDACTED = "[REDACTED]"

MAX_LABEL_LENGTH = 64
MAX_PASSES = 4
MAX_REPEATED_VALUES = 50
MIN_REPEATED_LENGTH = 4
MIN_KNOWN_LENGTH = 15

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
      | (?:glsa|glc|dckr_pat|sbp|sb_secret|ntn|pul|shp(?:ss|ca|pa)|sntry[su]|nvapi|sq0(?:atp|csp)|xkeysib
          |pscale_(?:pw|tkn)|rubygems|figd|tskey|PMAK|NRAK|ATATT|dp\.(?:st|pt)|key)[_.-](?=[\w-]{0,40}\d)[\w-]{26,}
      | SK[0-9a-f]{32} | [0-9a-f]{32}-us\d{1,2}\b       # Twilio, Mailchimp
    )(?:\.[\w-]{6,})*""",
    re.VERBOSE | re.ASCII,
)

_SECRET_HEADERS = ("authorization", "proxy-authorization", "cookie", "set-cookie")
_PLAIN_SEGMENT = Lazy(r"[a-z][a-z_-]{2,}|[A-Z][a-z]{3,}")
_LONG_TOKEN = Lazy(r"(?<![\w+/-])[A-Za-z0-9+/_-]{24,}={0,2}", re.ASCII)
_DOTTED_HEAD = Lazy(r"(?:[\w-]{1,40}[.~]){1,3}$", re.ASCII)
_DOTTED_TAIL = Lazy(r"(?:[.~](?=[\w-]{0,40}[A-Z\d]|[\w-]{8})[\w-]{4,200}){1,4}", re.ASCII)
# What comes before a checksum, an embedded file or the id of a shared document.
_BEFORE_AN_ID = ("h1:", "base64,", "SHA256:", "/d/", "/d/e/", "/folders/", "/channel/", "list=")
# A capital, a small letter, a digit and a symbol in one word: what a password policy asks for.
_POLICY_PASSWORD = Lazy(
    r"(?<![^\s\"'`=:(,>/])(?=[\w!@#$%^&*+?-]{0,40}\d)(?=[\w!@#$%^&*+?-]{0,40}[!@#$%^&*])"
    r"[A-Za-z\d][A-Za-z\d!@#$%^&*+?_-]{7,40}(?![^\s\"'`,;)<.]|\.\w)",
    re.ASCII,
)
_NOT_A_PASSWORD = Lazy(r"%[0-9A-F]{2}|^[A-Z]+#\w|#L\d|\*(?:\d\b|\*|$)|@v?\d$|_|^[A-Z][A-Za-z]+\d!$|%[a-z]?$")
_VARIABLE = Lazy(
    r"(?<![\w-])(?P<name>[A-Z][A-Z\d_]{2,64})(?:=|: )[\"']?(?P<value>[\w+/-]{16,200}"
    r"(?:\.[\w-]{8,200})?={0,2})(?![\w./-])"
)
# With digits in at least three places.
_LONE_WORD = Lazy(
    r"(?<![^\s\"'`=:(,>])(?=(?:[A-Za-z]{0,20}\d{1,9}(?!\d)){3})[A-Za-z\d]{16,64}(?![\w/+-]|\.\w)", re.ASCII
)
_IDENTIFYING = word_set(
    """
    id sha hash commit rev revision ref version sum checksum digest
    uuid guid name tag head md fingerprint public address bucket session
    """
)


def redact(text: str, *, guess: bool = True) -> str:
    """Return `text` with `<private>` spans and anything that looks like a credential replaced.

    Without `guess`, a word is not redacted for its looks alone, so that the id in a uri stays.
    """
    return take_secrets(text, guess=guess)[0]


def take_secrets(text: str, *, guess: bool = True) -> tuple[str, list[str]]:
    """Return the redacted text and the credentials that were taken out of it."""
    text = without_private_spans(text, REDACTED)
    taken: list[str] = []
    # Removing one value can bring another within reach of its label.
    for _ in range(MAX_PASSES):
        spans = _merged(_secret_spans(text, guess))
        values = [text[start:end] for start, end in spans]
        if not values:
            break
        text = replace_spans(text, spans)
        for value in list(filter(_is_distinctive, dict.fromkeys(values)))[:MAX_REPEATED_VALUES]:
            text = text.replace(value, REDACTED)
        taken += values
    return text, taken


def replace_spans(text: str, spans: Iterable[Span]) -> str:
    """Put one marker in the place of each run of overlapping spans."""
    kept, position = [], 0
    for start, end in _merged(spans):
        kept.append(text[position:start])
        position = end
    return REDACTED.join([*kept, text[position:]])


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _is_distinctive(value: str) -> bool:
    """True if a secret is unusual enough to be removed wherever else it occurs in the text."""
    return len(value) > shapes.MIN_CREDENTIAL_LENGTH and shapes.is_credential(value)


def _secret_spans(text: str, guess: bool) -> Iterator[Span]:
    """Yield the span of each secret, found by its place, label, known format or looks."""
    # Colour codes and no-break spaces in pasted text must not separate a label from its value.
    text = without_colours(text, " ").replace("\xa0", " ").replace("\u202f", " ")
    # İ is the one letter whose lower case is longer, which would shift every offset.
    lowered = text.replace("İ", "i").lower()
    yield from SECRET_PLACES.values_in(text, lowered)
    yield from labelled_values(text, lowered)
    has_digit = any(map(text.__contains__, "0123456789"))
    for start, end in LIKELY_PLACES.values_in(text, lowered) if has_digit else ():
        if shapes.is_credential(text[start:end].rstrip("!?:")):
            yield start, end
    if guess and has_digit and any(map(text.__contains__, "!@#$%^&*")):
        yield from _policy_passwords(text)
    if max(map(len, text.split()), default=0) >= MIN_KNOWN_LENGTH:
        yield from (match.span() for match in _KNOWN_FORMATS.re.finditer(text))
        if guess:
            yield from _random_tokens(text)
            yield from _random_variables(text)
            yield from _lone_keys(text)


def _policy_passwords(text: str) -> Iterator[Span]:
    """Yield the words that mix cases, digits and symbols, as password policies require."""
    for match in _POLICY_PASSWORD.re.finditer(text):
        word = match[0]
        has_both_cases = word not in (word.lower(), word.upper())
        if has_both_cases and not _NOT_A_PASSWORD.re.search(word) and shapes.is_credential(word.rstrip("!")):
            yield match.span()


def _lone_keys(text: str) -> Iterator[Span]:
    """Yield the generated words that are too short or plain for `is_random`, unless they are called ids."""
    for match in _LONE_WORD.re.finditer(text):
        if shapes.is_key(match[0]) and not shapes.is_hexadecimal(match[0]):
            before = words_of(text[max(match.start() - 24, 0) : match.start()])[-2:]
            if _IDENTIFYING.isdisjoint(before):
                yield match.span()


def _random_variables(text: str) -> Iterator[Span]:
    """Yield the random values of environment variables, unless the name says that it is an id or a hash."""
    for match in _VARIABLE.re.finditer(text) if "=" in text or ": " in text else ():
        is_an_id = not _IDENTIFYING.isdisjoint(words_of(match["name"]))
        if not is_an_id and match["value"].count("-") < 3 and shapes.is_key(match["value"]):
            yield match.span("value")


def _random_tokens(text: str) -> Iterator[Span]:
    """Yield the long random tokens. A path is judged by segment, but a base64 key may have slashes too."""
    for match in _LONG_TOKEN.re.finditer(text):
        segments, start = match[0].split("/"), match.start()
        is_path = sum(bool(_PLAIN_SEGMENT.re.fullmatch(segment)) for segment in segments) >= 2
        for part in segments if is_path else [match[0]]:
            end = start + len(part)
            is_long = len(part) >= shapes.MIN_RANDOM_LENGTH
            if is_long and not text.endswith(_BEFORE_AN_ID, 0, start) and shapes.is_random(part):
                yield _with_dotted_parts(text, start, end)
            start = end + 1


def _with_dotted_parts(text: str, start: int, end: int) -> Span:
    """Extend a token's span over the parts that are joined to it by dots."""
    head = _DOTTED_HEAD.re.search(text, max(start - MAX_LABEL_LENGTH, 0), start)
    tail = _DOTTED_TAIL.re.match(text, end)
    return head.start() if head and not head[0].islower() else start, tail.end() if tail else end


# In a bulk write, the same speakers, threads and tags come again and again.
_redact_label = lru_cache(maxsize=256)(redact)


def redact_json(value: Any) -> Any:
    """Like `redact`, for every string in a JSON value and every value under a name such as `password`."""
    if isinstance(value, str):
        return _redact_label(value) if len(value) <= MAX_LABEL_LENGTH else redact(value)
    if isinstance(value, list | tuple):
        return type(value)(map(redact_json, value))
    if isinstance(value, dict):
        return {redact(key): _redact_field(key, item) for key, item in value.items()}
    return value


def _redact_field(name: str, value: Any) -> Any:
    """Redact a JSON field by its name or content. A number under a plural is a count: `"tokens": 5`."""
    is_secret = names_a_secret(name) or name.lower() in _SECRET_HEADERS
    if is_secret and type(value) in (str, int, list, dict):
        return REDACTED
    return REDACTED if isinstance(value, list) and names_a_secret(name.rstrip("sS")) else redact_json(value)


def redact_together(command: str, output: str) -> tuple[str, str]:
    """Redact a command and its output. The command's secrets are removed from the output too."""
    cleaned, values = take_secrets(command)
    for value in values[:MAX_REPEATED_VALUES]:
        if len(value) >= MIN_REPEATED_LENGTH:
            output = output.replace(value, REDACTED)
    return cleaned, redact(output)


def names_a_secret(name: str) -> bool:
    """True if whatever is stored under this name is a secret, as under `password` or `GITHUB_TOKEN`."""
    grade, words = grade_of(name), words_of(name)
    is_key_variable = name.isupper() and name.endswith("_KEY")
    return grade >= SECRET or bool(grade and (words[-1:] in (["token"], ["pass"]) or is_key_variable))
