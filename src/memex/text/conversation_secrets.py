"""Secrets across the turns of a conversation: repeats, bare replies, and private spans of several turns."""

from collections.abc import Callable, Iterator, Mapping
from hashlib import blake2s
from typing import Any

from memex.text import secret_shapes as shapes
from memex.text.patterns import Lazy
from memex.text.private_spans import split_at_tags
from memex.text.secret_names import NONE, PASSWORD, TOKEN, labels_in
from memex.text.secret_places import Span
from memex.text.secrets import REDACTED, replace_spans, take_secrets
from memex.text.words import STOP_WORDS, word_set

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
            lowered in _SAMPLE_PASSWORDS or shapes.is_plain_word(value) or lowered in said_openly.lower()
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
                or shapes.is_plain_word(word)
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
    is_ordinary = sum(shapes.is_plain_word(word.strip(",!?")) for word in words) > len(words) / 3
    if asked == PASSWORD and words and not (is_sentence or is_ordinary or answer.startswith(("/", REDACTED))):
        return [answer]
    values = [word.strip("`'\".,;()") for word in words]
    is_number = answer.isdigit() and len(answer) >= MIN_VALUE_LENGTH
    return [
        value for value in values if is_number or shapes.is_credential(value) or shapes.is_hexadecimal(value)
    ]
