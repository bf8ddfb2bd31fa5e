"""Removes credentials, `<private>` spans and private keys from a text or a whole conversation.

A span that is never closed runs to the end, and one that was opened in an earlier turn runs from the start,
since half a secret is still a secret. Every repetition is bounded or anchored, so time is linear.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from hashlib import blake2s
from itertools import pairwise
from typing import Any, NamedTuple

from memex.text import secret_patterns
from memex.text.patterns import Lazy, without_colours
from memex.text.secret_labels import (
    NONE,
    PASSWORD,
    SECRET,
    TOKEN,
    grade_of,
    labelled_values,
    labels_in,
    words_of,
)
from memex.text.secret_patterns import LIKELY_PLACES, SECRET_PLACES, Span
from memex.text.words import STOP_WORDS, word_set

_PRIVATE_TAG = Lazy(
    r"<(?P<closes>/)?private(?: [^<>\n]{0,100})?>(?=(?P<named> (?:tag|span|marker)s?\b))?",
    re.IGNORECASE,
    needs="<private|</private",
)
# Its lines may be quoted, numbered, or joined as strings in code.
_PRIVATE_KEY = Lazy(
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?=(?:[^A-Za-z\\]|\\[nr]?){0,40}?(?:[A-Za-z0-9+/=]{16}|Proc-Type|Version|Comment))"
    r".*?(?:-----END [A-Z0-9 ]{0,40}-----|\Z)"
    r"|\bPrivate-Lines: \d{1,3}\s.*?(?:Private-MAC: \w{0,128}|\Z)",
    re.DOTALL,
    needs="-----begin|private-lines",
)
_END_OF_A_KEY = Lazy(r"\n-----END [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----", needs="-----end")
_KEY_LINES = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=\r\n"


class Split(NamedTuple):
    """A text cut at its `<private>` spans. The `hidden` pieces lie between the `kept` ones."""

    kept: list[str]
    hidden: list[str]
    is_left_open: bool


def without_private_spans(text: str, marker: str) -> str:
    """Return the text with `marker` in the place of each private span and private key."""
    folded = text.casefold()
    if _PRIVATE_TAG.may_match(folded):
        text = marker.join(split_at_tags(text).kept)
    if _PRIVATE_KEY.may_match(folded):
        text = _PRIVATE_KEY.re.sub(marker, text)
    if _END_OF_A_KEY.may_match(folded):
        *tails, rest = _END_OF_A_KEY.re.split(text)
        text = "".join(tail.rstrip(_KEY_LINES) + marker for tail in tails) + rest
    return text


def split_at_tags(text: str, starts_inside: bool = False) -> Split:
    """Cut a text at its tags. With `starts_inside`, an earlier turn has left a span open."""
    kept: list[str] = [""] if starts_inside else []
    hidden: list[str] = []
    depth, start, is_meant = int(starts_inside), 0, True
    for tag in _active_tags(text) if _PRIVATE_TAG.may_match(text.casefold()) else ():
        if not tag["closes"]:
            if not depth:
                kept.append(text[start : tag.start()])
                start, is_meant = tag.end(), not _is_used_as_word(tag)
            depth += 1
        elif depth:
            depth -= 1
            if not depth:
                hidden.append(text[start : tag.start()])
                start = tag.end()
        elif not tag["named"]:
            kept, hidden, start = [""], [text[: tag.start()]], tag.end()
    if depth:
        return Split([*kept, ""], [*hidden, text[start:]], is_meant)
    return Split([*kept, text[start:]], hidden, False)


def _is_used_as_word(tag: re.Match[str]) -> bool:
    """True if a tag is used as a word, as in "add support for <private> in the parser".

    Such a tag must not hide the rest of a conversation.
    """
    before, after = tag.string[max(tag.start() - 20, 0) : tag.start()], tag.string[tag.end() : tag.end() + 2]
    is_quoted = before.endswith(("'", '"', "`")) and after.startswith(("'", '"', "`"))
    follows_a_word = before.endswith(" ") and before.rstrip(" ")[-1:].isalpha()
    return is_quoted or (follows_a_word and bool(after.strip()) and after[0] in " ,.?")


def _active_tags(text: str) -> Iterator[re.Match[str]]:
    """Yield the tags, except those only mentioned: in backticks, or an unclosed "the <private> tag"."""
    tags = [
        tag
        for tag in _PRIVATE_TAG.re.finditer(text)
        if text[max(tag.start() - 1, 0) : tag.start()] + text[tag.end() : tag.end() + 1] != "``"
    ]
    for tag, following in pairwise([*tags, None]):
        if tag and (tag["closes"] or not tag["named"] or (following and following["closes"])):
            yield tag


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
    return len(value) > secret_patterns.MIN_CREDENTIAL_LENGTH and secret_patterns.is_credential(value)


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
        if secret_patterns.is_credential(text[start:end].rstrip("!?:")):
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
        if (
            has_both_cases
            and not _NOT_A_PASSWORD.re.search(word)
            and secret_patterns.is_credential(word.rstrip("!"))
        ):
            yield match.span()


def _lone_keys(text: str) -> Iterator[Span]:
    """Yield the generated words that are too short or plain for `is_random`, unless they are called ids."""
    for match in _LONE_WORD.re.finditer(text):
        if secret_patterns.is_key(match[0]) and not secret_patterns.is_hexadecimal(match[0]):
            before = words_of(text[max(match.start() - 24, 0) : match.start()])[-2:]
            if _IDENTIFYING.isdisjoint(before):
                yield match.span()


def _random_variables(text: str) -> Iterator[Span]:
    """Yield the random values of environment variables, unless the name says that it is an id or a hash."""
    for match in _VARIABLE.re.finditer(text) if "=" in text or ": " in text else ():
        is_an_id = not _IDENTIFYING.isdisjoint(words_of(match["name"]))
        if not is_an_id and match["value"].count("-") < 3 and secret_patterns.is_key(match["value"]):
            yield match.span("value")


def _random_tokens(text: str) -> Iterator[Span]:
    """Yield the long random tokens. A path is judged by segment, but a base64 key may have slashes too."""
    for match in _LONG_TOKEN.re.finditer(text):
        segments, start = match[0].split("/"), match.start()
        is_path = sum(bool(_PLAIN_SEGMENT.re.fullmatch(segment)) for segment in segments) >= 2
        for part in segments if is_path else [match[0]]:
            end = start + len(part)
            is_long = len(part) >= secret_patterns.MIN_RANDOM_LENGTH
            if is_long and not text.endswith(_BEFORE_AN_ID, 0, start) and secret_patterns.is_random(part):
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


MAX_MARKS = 2000
MAX_RUN = 4
MAX_REPLY_WORDS = 12
MAX_QUESTION_LENGTH = 400
MIN_VALUE_LENGTH = 4
MIN_DISTINCTIVE_LENGTH = 6

# Chinese and Japanese have no spaces, so each of their characters is a word.
_WORD = Lazy(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")
_YEAR = Lazy(r"(?:19|20)\d\d")
_REQUEST = Lazy(
    r"(?i)\b(?:what(?:['’]s| is| was| are)?|which|enter|provide|paste|send|give|tell|need|share|type"
    r"|have|know"
    r"|wie lautet|quel est|cuál es|qual é|какой)(?: (?!if\b|whether\b|to\b)[\w'’`.-]{1,30}){0,5} \W{0,2}$",
    needs="what|which|enter|provide|paste|send|give|tell|need|share|type|have|know|wie|quel|cuál|qual|какой",
)
_LEAD_IN = Lazy(r"(?i)(?:(?:sure|ok|okay|yes|here)[,:]? )?(?:(?:it['’]?s|it is|that['’]s|try|use):? )?")
# The passwords of sample set-ups. They are also ordinary words, so repeats are not hidden.
_SAMPLE_PASSWORDS = word_set(
    "admin root test user guest password secret postgres mysql redis example demo local development token"
)


class ConversationRedactor:
    """Redacts the turns of one conversation, which it must be given in order.

    It remembers a secret only as a "mark": a hash of a run of words, keyed by what `get_key` returns. Without
    that key, not even a short value can be guessed from its `state`.
    """

    def __init__(self, get_key: Callable[[], bytes], state: Mapping[str, Any] | None = None) -> None:
        state = state or {}
        self._get_key = get_key
        # Each mark, with the number of words that it covers.
        self._marks: dict[str, int] = dict(state.get("marks", {}))
        # Ordinary words of a private span are hidden only in the reply to it.
        self._reply_marks: dict[str, int] = dict(state.get("reply_marks", {}))
        self._asked: int = state.get("asked", NONE)
        self.is_private: bool = state.get("is_private", False)

    def state(self) -> dict[str, Any]:
        """Return, as JSON, what a later process needs to continue. It is empty if nothing is remembered."""
        state = {
            "marks": dict(list(self._marks.items())[-MAX_MARKS:]),
            "reply_marks": dict(list(self._reply_marks.items())[-MAX_MARKS:]),
            "asked": self._asked,
            "is_private": self.is_private,
        }
        return {name: value for name, value in state.items() if value}

    def start_another_thread(self) -> None:
        """End any open span or question. Secrets stay known, as a resumed conversation is renamed."""
        self._reply_marks, self._asked, self.is_private = {}, NONE, False

    def clean(self, text: str, *, by_agent: bool) -> str:
        """Return the next turn without secrets. A turn that lies wholly in a private span becomes empty."""
        was_private = self.is_private
        kept, hidden, is_left_open = split_at_tags(text, was_private)
        if not by_agent:  # An agent that writes the tag is only talking about it.
            self.is_private, self._reply_marks = is_left_open, {}
            for span in hidden:
                self._learn_private(span, said_openly=kept[0])
        elif was_private:
            return ""
        text = REDACTED.join(kept)
        if (was_private or self.is_private) and not "".join(kept).strip():
            return ""
        asks = _secret_asked_for(text[-MAX_QUESTION_LENGTH:])
        cleaned, values = take_secrets(text if asks else self._without_bare_reply(text))
        for value in dict.fromkeys(values[:MAX_MARKS]):
            self._learn_value(value, said_openly=cleaned.partition(REDACTED)[0])
        self._asked = asks
        return self._without_marked(cleaned, self._marks | self._reply_marks if by_agent else self._marks)

    def without_repeats(self, text: str) -> str:
        """Return text that is no turn, such as a command or a title, without the secrets known so far."""
        return self._without_marked(text, self._marks)

    def _without_bare_reply(self, text: str) -> str:
        """Redact a short reply to a turn that asked for a secret."""
        if not self._asked or len(text.split()) > MAX_REPLY_WORDS:
            return text
        for value in _values_in_reply(text.strip(), self._asked):
            self._learn_value(value, said_openly="")
            text = text.replace(value, REDACTED)
        return text

    def _learn_value(self, value: str, said_openly: str) -> None:
        """Remember a secret, unless it is an ordinary word or was also said in the open."""
        lowered = value.lower()
        is_ordinary = (
            lowered in _SAMPLE_PASSWORDS
            or secret_patterns.is_plain_word(value)
            or lowered in said_openly.lower()
        )
        if len(value) >= MIN_VALUE_LENGTH and not (value.isalpha() and is_ordinary):
            self._learn_runs(_words_in(value), self._marks)

    def _learn_private(self, span: str, said_openly: str) -> None:
        """Remember a private span's wording, and each word that would give it away by itself."""
        open_words = set(_words_in(said_openly))
        self._learn_runs(_words_in(span), self._marks)
        for word in set(_WORD.re.findall(span)):
            if (
                word.casefold() in open_words
                or word.lower() in _SAMPLE_PASSWORDS
                or secret_patterns.is_plain_word(word)
            ):
                continue
            if (not word.isalpha() and not _YEAR.re.fullmatch(word)) or word[0].isupper():
                self._learn_runs([word.casefold()], self._marks)
            elif len(word) >= MIN_DISTINCTIVE_LENGTH:
                self._learn_runs([word.casefold()], self._reply_marks)

    def _learn_runs(self, words: list[str], marks: dict[str, int]) -> None:
        """Add a mark for each run of up to `MAX_RUN` words, but not for stop words alone."""
        length = min(len(words), MAX_RUN)
        for start in range(min(len(words) - length + 1, MAX_MARKS)):
            run = words[start : start + length]
            if len("".join(run).encode()) >= 3 and not STOP_WORDS.issuperset(run):
                marks[self._mark(run)] = length

    def _without_marked(self, text: str, marks: dict[str, int]) -> str:
        if not marks:
            return text
        return REDACTED.join(
            replace_spans(piece, self._marked_in(piece, marks)) for piece in text.split(REDACTED)
        )

    def _marked_in(self, text: str, marks: dict[str, int]) -> Iterator[Span]:
        """Yield the spans of the runs of words that have a mark."""
        matches = list(_WORD.re.finditer(text))
        words = [word[0].casefold() for word in matches]
        for length in set(marks.values()):
            for start in range(len(words) - length + 1):
                if self._mark(words[start : start + length]) in marks:
                    yield matches[start].start(), matches[start + length - 1].end()

    def _mark(self, words: list[str]) -> str:
        return blake2s(" ".join(words).encode(), key=self._get_key(), digest_size=6).hexdigest()


def _words_in(text: str) -> list[str]:
    return [word.casefold() for word in _WORD.re.findall(text)]


def _secret_asked_for(ending: str) -> int:
    """Return `PASSWORD` if the end of a turn asks for one, or `TOKEN` if it may ask for some secret."""
    asked = NONE
    for label in labels_in(ending, ending.replace("İ", "i").lower()):
        sentence = ending[label.end :].partition("\n")[0].partition(". ")[0]
        is_request = _REQUEST.search(ending[: label.start]) and " or " not in sentence
        is_prompt = sentence.strip() in ("?", ":", "？", "：") and len(ending.split()) <= MAX_RUN
        names_it = sentence[:1] != " " or sentence.split(" ")[1].strip("?.,") in STOP_WORDS
        if label.grade == PASSWORD and ((is_request and names_it) or is_prompt):
            return PASSWORD
        if (is_request or "?" in sentence or "？" in sentence) and (label.grade >= TOKEN or is_request):
            asked = TOKEN
    return asked


def _values_in_reply(reply: str, asked: int) -> list[str]:
    """Return the parts of a reply that may be the secret that was asked for."""
    lead_in = _LEAD_IN.re.match(reply)
    answer = reply[lead_in.end() if lead_in else 0 :].strip("`'\". \n")
    words = answer.split()
    is_sentence = not STOP_WORDS.isdisjoint(answer.lower().split()) or len(words) == 2
    is_ordinary = sum(secret_patterns.is_plain_word(word.strip(",!?")) for word in words) > len(words) / 3
    if asked == PASSWORD and words and not (is_sentence or is_ordinary or answer.startswith(("/", REDACTED))):
        return [answer]
    values = [word.strip("`'\".,;()") for word in words]
    is_number = answer.isdigit() and len(answer) >= MIN_VALUE_LENGTH
    return [
        value
        for value in values
        if is_number or secret_patterns.is_credential(value) or secret_patterns.is_hexadecimal(value)
    ]
