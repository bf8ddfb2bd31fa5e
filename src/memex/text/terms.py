"""Text as index terms, and titles as keys. Passages and queries go through the same steps on every database.

A term is a stemmed word without case or accents, one or two characters of a script that has no spaces,
or a whole identifier behind `=`. Text that is not English also has its `pieces`, behind `#`.
"""

import _thread
import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import pairwise
from typing import NamedTuple

from memex.text.foreign import foreign_script
from memex.text.patterns import Lazy
from memex.text.words import STOP_WORDS

try:
    from Stemmer import Stemmer

    _stemmer = Stemmer("english", 0)
except ImportError:  # The same stems in pure Python, where PyStemmer has no build yet.
    from snowballstemmer.english_stemmer import EnglishStemmer

    _stemmer = EnglishStemmer()

EXACT = "="
# Alone, it is a term of every passage that is not English.
FOREIGN = "#"
PAIRED = "."
# Parts of patterns: a run of letters and digits, and a sign that a token is code rather than a word.
WORD_RUN = r"[^\W_]+"
CODE_SIGN = r"[_./:@+#]|[a-z][A-Z]"

_MAX_TERM_LENGTH = 128
# Thai and Lao, Myanmar, Khmer, kana, Han and Hangul.
_SPACELESS = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc-\u30ff"
    "\u3400-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U0003134f"
)
# Indic vowel signs are marks, which `\w` leaves out.
_LETTER = rf"(?:[^\W_{_SPACELESS}]|[\u0900-\u0963\u0970-\u0dff])"
# Wide classes are slow to compile, so ASCII text has patterns of its own.
_WORD = Lazy(rf"([{_SPACELESS}]+)|({_LETTER}+(?:'{_LETTER}+)*)")
_ASCII_WORD = Lazy(r"()([A-Za-z0-9]+(?:'[A-Za-z0-9]+)*)")
_PIECE_LENGTH = 4
# In Chinese, Japanese and Korean, a character says as much as several letters.
_DENSE = Lazy("[\u3005-\ud7a3\uf900-\ufaff\U00020000-\U0003134f]+")
_LETTERS_PER_DENSE_CHARACTER = 4
_ENGLISH_ENDING = Lazy(r"(?:n't|'(?:s|d|m|ll|re|ve)){1,4}$")
_ACCENTS = Lazy("[\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u064b-\u065f\u00ad\u200b-\u200d\ufe0f]")
_PLAIN_LETTERS = str.maketrans(
    dict(zip("đĐðÐøØłŁıħĦ’ʼ", "dDdDoOlLihH''", strict=True)) | {"æ": "ae", "Æ": "AE", "œ": "oe", "Œ": "OE"}
)
_WORD_PART = re.compile(r"[A-Z]{2,}s?(?![a-z])|[A-Z]?[a-z]+|[A-Z]|\d+")
_TOKEN, _ASCII_TOKEN = (
    Lazy(rf"(?:(?<![\w.-])(?:--|\.))?{name}(?:(?:::|[-./:@]){name})*(?:(?:\+\+|#)(?!\w))?")
    for name in (rf"[^\W{_SPACELESS}]+", r"\w+")
)
_IDENTIFIER_SIGN = re.compile(rf"-|{CODE_SIGN}|[A-Za-z]\d|\d[A-Za-z]")
_NAME_WORD = Lazy(rf"\d+(?:[.:/-]\d+)+|{WORD_RUN}[+#]*")
_CODE_NAME = Lazy(r"_|[a-z][A-Z]")

_stemmer_lock = _thread.allocate_lock()  # Hooks have no time to load `threading`.


class Word(NamedTuple):
    """A word in lower case, and its term.

    `parts` are a compound's terms: get, user and id in `getUserId`, or dell and utent in `dell'utente`.
    """

    text: str
    term: str
    parts: tuple[str, ...] = ()


def fold(text: str) -> str:
    """Normalise a text's case, accents, spacing and final stop, so that a repeat of it compares equal."""
    return " ".join(_unaccented(text).casefold().split()).rstrip(".!。")


def words(text: str) -> list[Word]:
    """Return the words in order. In scripts without spaces, each two neighbouring characters are a word."""
    found: list[Word] = []
    for run, word in (_ASCII_WORD if text.isascii() else _WORD).re.findall(_unaccented(text)):
        if word:
            found.append(_word(word[:_MAX_TERM_LENGTH]))
        else:
            found.extend(Word(pair, pair) for pair in list(map("".join, pairwise(run))) or [run])
    return found


def name_words(name: str) -> list[str]:
    """Return the folded words from which an entity's key is made.

    Unlike `words`, it keeps `3.12` and `C++` whole, splits at an apostrophe, and leaves a script without
    spaces unsplit. Keys are stored, so this must not change.
    """
    return _NAME_WORD.re.findall(fold(name))


def split_camel_case(text: str) -> str:
    """Put a space before each capital that follows a small letter."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)


def names_in(sentence: str) -> list[str]:
    """Return the terms of a sentence's names and numbers. A capital on its first word shows nothing."""
    written = re.findall(WORD_RUN, sentence)
    marked = (
        word
        for position, word in enumerate(written)
        if any(map(str.isdigit, word))
        or (word != word.lower() and word != "I" and (position or not word.istitle()))
    )
    return [word.term for name in marked for word in words(name)]


def identifiers(text: str) -> list[str]:
    """Return exact terms for what only makes sense whole, such as `v2.3.1`, `C++` or `apps/web/x.ts`."""
    return [EXACT + token.casefold() for token in _identifier_tokens(_unaccented(text))]


def index_terms(text: str) -> tuple[str, int]:
    """Return all terms of a passage, joined by spaces, and its length in words.

    The words come first and in order, so that a phrase is a run of terms.
    """
    plain = _unaccented(text)
    in_order = words(plain)
    terms = [word.term for word in in_order]
    terms += [part for word in in_order for part in word.parts]
    if not plain.isascii():
        terms += [character for run, _ in _WORD.re.findall(plain) if len(run) > 1 for character in run]
    for token in _identifier_tokens(plain):
        terms += [EXACT + form.casefold() for form in _forms(token)]
    if script := foreign_script(text):
        terms += [FOREIGN, script_term(script), *(piece for piece in pieces(plain) if piece[0] == FOREIGN)]
    return " ".join(terms), len(in_order)


def script_term(script: str) -> str:
    """Return the term of the foreign passages in a script."""
    return f"{FOREIGN}:{script}"


def pieces(text: str) -> list[str]:
    """Cut a text of any language into terms that survive its endings, prefixes and compounds.

    They are each word's overlapping runs of letters, and the beginnings of each two neighbouring words. For
    Chinese, Japanese and Korean they are the terms that these have anyway.
    """
    found: list[str] = []
    before = ""
    for run, spaced in _WORD.re.findall(_unaccented(text).casefold().replace("'", " ")):
        if run and _DENSE.re.match(run):
            found += [*map("".join, pairwise(run)), *run]
            before = ""
            continue
        word = run or spaced[:_MAX_TERM_LENGTH]
        marked = f"_{word}_"
        found += [FOREIGN + piece for piece in _runs(marked, _PIECE_LENGTH) or [marked]]
        if "\u0590" < word < "\u0900":  # Hebrew and Arabic leave out vowels, so three letters say enough.
            found += [FOREIGN + piece for piece in _runs(marked, _PIECE_LENGTH - 1)]
        if before:
            found.append(f"{FOREIGN}{before}{PAIRED}{word[:_PIECE_LENGTH]}")
        before = word[:_PIECE_LENGTH]
    return found


def length_in_letters(text: str) -> int:
    """Return a text's length, so that it compares between scripts."""
    dense = 0 if text.isascii() else sum(map(len, _DENSE.re.findall(text)))
    return len(text) + (_LETTERS_PER_DENSE_CHARACTER - 1) * dense


def _runs(text: str, length: int) -> list[str]:
    return [text[start : start + length] for start in range(len(text) - length + 1)]


def _unaccented(text: str) -> str:
    if text.isascii():
        return text
    bare = _ACCENTS.re.sub("", unicodedata.normalize("NFKD", text))
    return unicodedata.normalize("NFC", bare).translate(_PLAIN_LETTERS)


@lru_cache(maxsize=100_000)
def _word(text: str) -> Word:
    folded = text.casefold().removesuffix("'s")
    if "'" in text:
        joined = _ENGLISH_ENDING.re.sub("", folded).split("'")
        parts = [part for part in joined if len(part) > 1 and len(joined) > 1]
        return Word(folded, _stem(folded), tuple(map(_stem, parts)))
    parts = _WORD_PART.findall(text) if text.isascii() else []
    compound = tuple(_stem(part.lower()) for part in parts) if 1 < len(parts) <= 8 else ()
    return Word(folded, _stem(folded), compound)


def _stem(word: str) -> str:
    with _stemmer_lock:
        return str(_stemmer.stemWord(word))


def _identifier_tokens(text: str) -> Iterator[str]:
    for token in (_ASCII_TOKEN if text.isascii() else _TOKEN).re.findall(text):
        if len(token) <= _MAX_TERM_LENGTH and _IDENTIFIER_SIGN.search(token):
            yield token


def _forms(token: str) -> list[str]:
    """Return an identifier, and the shorter forms by which a person would look for it."""
    forms = [token, token.lstrip("-.")]
    path = token.split(":")[0] if "::" not in token else token
    segments = path.split("/")
    forms += ["/".join(segments[start:]) for start in range(len(segments))]
    forms += ["/".join(segments[:end]) for end in range(2, len(segments))]
    forms += re.split(r"[/:@]+", token)
    forms += [name for name in re.split(r"[-./:@]+", token) if _CODE_NAME.re.search(name)]
    forms += [form[1:] for form in forms if re.match(r"[vV]\d+\.", form)]
    return [form for form in dict.fromkeys(forms) if _IDENTIFIER_SIGN.search(form)]


_QUALIFIER = re.compile(r"(?<=\S) \([^()]*\)$")
_MAX_TITLE_TERMS = 6


@lru_cache(maxsize=4096)
def title_terms(title: str) -> tuple[str, ...]:
    """Return a title's terms, without a closing qualifier in brackets, as in "Mercury (planet)"."""
    return tuple(word.term for word in words(_QUALIFIER.sub("", title)))


def title_key(title: str) -> str:
    """Return the key by which a title is looked up: its first few terms, without stop words."""
    return " ".join(_without_stop_terms(title_terms(title))[:_MAX_TITLE_TERMS])


def title_keys_in(text_terms: Iterable[str]) -> set[str]:
    """Return the key of every title that a text with these terms could be naming."""
    kept = _without_stop_terms(text_terms)
    return {
        " ".join(kept[start : start + length])
        for start in range(len(kept))
        for length in range(1, _MAX_TITLE_TERMS + 1)
    }


def _without_stop_terms(some_terms: Iterable[str]) -> list[str]:
    stop_terms = _stop_terms()
    return [term for term in some_terms if term not in stop_terms]


@cache
def _stop_terms() -> frozenset[str]:
    return frozenset(word.term for word in words(" ".join(STOP_WORDS)))
