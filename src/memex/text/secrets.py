"""Finding and removing credentials. Every repetition is bounded or anchored, so time is linear."""

import math
import re
from collections import Counter
from functools import lru_cache
from typing import Any

from memex.text.patterns import Lazy

REDACTED = "[REDACTED]"

# A span or key that is never closed is removed to the end: half a secret is still a secret.
_PRIVATE_SPAN = Lazy(
    r"<private>(?!`| (?:tag|span|marker)s?\b).*?(?:</private>|\Z)",
    re.IGNORECASE | re.DOTALL,
    needs="<private>",
)
_PRIVATE_KEY = Lazy(
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?=(?:\s|\\[nr]){0,40}(?:[A-Za-z0-9+/=]{16}|Proc-Type|Version|Comment))"
    r".*?(?:-----END [A-Z0-9 ]{0,40}-----|\Z)",
    re.DOTALL,
    needs="-----begin",
)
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

_SECRET_NAME = (
    r"(?:pass(?:word|wd|phrase)|(?<![a-z ])pass|(?<![a-z])pwd|secret|token|credentials?|(?-i:[A-Z]_KEY)"
    r"|(?:api|access|account|auth|private|secret|signing|encryption|license|master)[_ -]?key)"
)
_NOT_SECRET = (
    "".join(
        f"(?<!{word}[ _-])"
        for word in ("cache", "public", "primary", "foreign", "idempotency", "partition", "gpg")
    )
    + r"(?<!mon)(?<!tur)(?<!hot)(?<!pub)"
)
_PART_OF_A_NAME = "pass|pwd|secret|token|credential|key"
_VALUE = (
    r"""(?P<secret>\\"[^"\n]{1,1000}?\\"|"(?:[^"\\\n]|\\.){1,1000}"|'[^'\n]{1,1000}'|`[^`\n]{1,200}`"""
    r"""|[^\s"'`]{1,1000})"""
)
_ASSIGNMENT = Lazy(
    rf"{_SECRET_NAME}(?:_(?:base|prod|production|dev|development|test|staging|live|local|value|old|new|\d))?"
    r"\\?[\"']?\]?\*{0,2}(?:: (?:str|string|bytes)(?= ?=))?"
    r"(?P<sign>[ \t]{0,20}(?::=|=>|=(?!=)|:(?!:))(?:\*\*(?= ))?[ \t]{0,20}| is:? |\s{1,40}value: )"
    rf"(?:b(?=[\"']))?{_VALUE}",
    re.IGNORECASE,
    needs=_PART_OF_A_NAME,
)
# Places where the value is a secret whatever it looks like.
_SECRET_PLACES = [
    Lazy(pattern, re.IGNORECASE | re.MULTILINE, needs=needs)
    for needs, pattern in (
        ("://", r"://[^\s/:@]{0,200}:(?!\d{1,5}[/?#])(?P<secret>[^\s\"'<>]{1,200})@(?=[\w\[])"),
        (
            "authorization",
            r"authorization[\"']?[:=] ?[\"']?(?:basic|bearer|token|digest) (?P<secret>[\w.~+/=-]{4,})",
        ),
        ("bearer ", r"\bbearer (?=[\w.~+/=-]{0,40}\d)(?P<secret>[\w.~+/=-]{12,})"),
        ("--", rf"(?<!\S)--(?:[a-z]{{1,20}}-){{0,3}}{_SECRET_NAME} (?![a-z]{{1,8}}\b(?![\d_-])|-){_VALUE}"),
        ("curl", r"\bcurl\b[^\n]{0,500}? (?:-u|--user) [\"']?[^\s:]{1,100}:(?P<secret>[^\s\"']{1,200})"),
        ("mysql|mariadb", r"\b(?:mysql\w{0,8}|mariadb)\b[^\n]{0,500}? (?-i:-p)(?P<secret>\S{1,200})"),
        (
            "sshpass| login",
            rf"\b(?:sshpass|(?:docker|podman|az|helm registry) login\b[^\n]{{0,200}}?) -p ?{_VALUE}",
        ),
        ("env ", rf"^ENV \w{{0,60}}{_SECRET_NAME} {_VALUE}"),
        ("</", rf"<\w{{0,30}}{_SECRET_NAME}>(?P<secret>[^<\n]{{1,200}})</"),
        (
            "password '|identified by",
            r"\b(?:with (?:encrypted )?password|identified by) (?P<secret>'[^'\n]{1,200}')",
        ),
        (
            "hooks.slack|webhooks",
            r"(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/(?P<secret>[\w/-]{20,})",
        ),
        # Nothing but the word before it tells a hexadecimal key from a hash.
        (
            "key|token|secret|passw|credential",
            rf"{_NOT_SECRET}(?:key|token|secret|password|credential)s?(?![a-z])"
            r"(?: (?:for|of|to|in|on)(?: [\w.-]{1,30}){1,3}?)?(?: (?:is|was|to|now|value|here)){0,3}"
            r"[\s\"'`*:=>(,-]{1,8}(?P<secret>(?:0x)?[0-9a-f]{20,512})(?![\w-])",
        ),
        ("sig=|signature=|key=", r"[?&](?:sig|signature|x-amz-signature|key)=(?P<secret>[\w%+/=-]{20,})"),
    )
]
_NAMES_A_SECRET = Lazy(rf"{_SECRET_NAME}$", re.IGNORECASE, needs=_PART_OF_A_NAME)
_PLACEHOLDER = Lazy(
    r"\[REDACTED\].*|\$(?:[A-Z_][A-Z\d_]*\b|[{(]).*|(?:~|\.{1,2})?(?:/[a-z_.-]+){2,}|\{\{.*|\{\w*\}|<.*>|%\(?\w+[%)]s?|\*+|x{3,}|\.{3,}"
    r"|(?i:none|null|nil|true|false|undefined|str|string|int|bool|bytes)"
)
_EXPRESSION = Lazy(
    r"[a-z_][A-Za-z_.]*[(\[].*|[A-Z][A-Za-z]*\[.*|[A-Za-z_]+(?:\.[A-Za-z_]+)+|[a-z]+(?:_[a-z]+)+|[A-Z]+(?:_[A-Z]+)+"
)
_PROSE = Lazy(r"[^\W\d_]+(?:-[^\W\d_]+)*[.:!?]?|\d{1,3}|\W+")

_QUOTES = "\"'`"
_LINE_END = Lazy(r"[ \t]{0,40}(?:#|\r|\n|$)")

_LONGEST_LABEL = 64
_SHORTEST_REPEATED = 4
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
    for pattern in (_PRIVATE_SPAN, _PRIVATE_KEY, *[_KNOWN_FORMATS] * has_long_word):
        text = pattern.re.sub(REDACTED, text) if pattern.may_match(folded) else text
    for pattern in _SECRET_PLACES:
        text = pattern.re.sub(_hide_value, text) if pattern.may_match(folded) else text
    if _ASSIGNMENT.may_match(folded) and any(sign in folded for sign in ("=", ":", " is ")):
        text = _ASSIGNMENT.re.sub(_hide_assigned_value, text)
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
        return {
            redact(key): REDACTED if names_a_secret(key) and type(item) in (str, int) else redact_json(item)
            for key, item in value.items()
        }
    return value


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
