"""Splits a sentence into tokens, and tags their parts of speech from word lists and neighbours.

It has its own pattern for tokens, since it needs their case and offsets, and keeps dates, quotations and
identifiers whole. Search terms have none of that.
"""

import re
from dataclasses import dataclass

from memex.language import lexicon
from memex.language.lexicon import VerbForm
from memex.text.dates import MONTHS
from memex.text.terms import CODE_SIGN

_MONTH = "(?:" + "|".join(rf"{month.title()}|{month[:3].title()}\.?" for month in MONTHS) + ")"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_TOKEN = re.compile(
    rf"""`(?P<code>[^`]{{1,100}})`
      | ["“](?P<quoted>[^"“”]{{1,80}}?)[.,]?["”]
      | (?P<date>\d{{4}}-\d\d-\d\d | \d\d?[-/]\d\d?[-/]\d{{2,4}}
          | (?:{_MONTH},?\ {_DAY}\ ?,?\ ?|{_DAY}\ (?:of\ )?{_MONTH},?\ |{_MONTH},?\ (?:of\ )?)\d{{4}}
          | {_MONTH}\ {_DAY} | {_DAY}\ (?:of\ )?{_MONTH})\b
      | (?P<number>[-−+$]?\d+(?:[,.:]\d+)*%?)(?![\w–-])
      | (?P<clitic>n't\b|'(?:s|re|ve|m|ll|d)\b|(?<=s)'(?=\s))
      | (?P<word>(?:[A-Z]\.){{1,4}}(?!\w) | \w+?(?=n't\b)
          | [@.]?\w+(?:(?:[-–./@]|://?|:|'(?!(?:s|re|ve|m|ll|d|t)\b))\w+)*(?:\+\+|\#)?)
      | (?P<mark>[,;:()&—–])""",
    re.VERBOSE,
)
_IDIOMS = {
    "these days": "nowadays",
    "any more": "anymore",
    "any longer": "anymore",
    "no longer": "longer",
    "for now": "for-now",
    "as well as": "and",
    "as well": "also",
    "right now": "currently",
    "at the moment": "currently",
    "from now on": "now",
    "in the end": "finally",
    "instead of": "instead",
    "rather than": "instead",
    "in charge of": "responsible for",
}
_IDIOM = re.compile(rf"\b(?:{'|'.join(_IDIOMS)})\b", re.IGNORECASE)
_PASSIVE_WITH_GET = re.compile(r"\bgets(?= [a-z]+ed\b)")
_IDENTIFIER = re.compile(rf"\d|{CODE_SIGN}")
_FUNCTION_WORD_TAGS = {
    word: tag
    for tag, words in {
        "prep": lexicon.PREPOSITIONS,
        "det": lexicon.DEFINITE | lexicon.INDEFINITE | lexicon.POSSESSIVES,
        "pronoun": lexicon.PRONOUNS,
        "nobody": lexicon.NOBODY,
        "and": lexicon.CONJUNCTIONS,
        "relative": lexicon.RELATIVES,
        "break": lexicon.CLAUSE_BREAKS,
        "aux": lexicon.BE | lexicon.HAVE | lexicon.DO | lexicon.MODALS,
        "not": lexicon.NEGATIONS,
        "adverb": lexicon.ADVERBS,
        ",": {","},
        "(": {"("},
        ")": {")"},
    }.items()
    for word in words
}
NOMINAL = ("name", "noun", "number", "date")
_STARTS_AN_OBJECT = ("name", "number", "date", "det", "prep", "adverb")
_OPENS_A_CLAUSE = ("start", "and", "relative", "break", ",", "(", ")")


@dataclass(slots=True)
class Token:
    """A word or mark. `text` is as written, `word` is in lower case, and `tag` is its part of speech."""

    text: str
    word: str
    tag: str
    start: int
    end: int
    verb: VerbForm | None = None
    quoted: bool = False


_BOUNDARY = Token("", "", "start", 0, 0)


def normalised(sentence: str) -> str:
    """Replace idioms by single words, and curly apostrophes by straight ones."""
    sentence = _PASSIVE_WITH_GET.sub("is", sentence)
    return _IDIOM.sub(lambda match: _IDIOMS.get(match[0].lower(), match[0]), sentence.replace("’", "'"))


def tag(sentence: str) -> list[Token]:
    """Return the tagged tokens of a sentence that has been through `normalised`."""
    tokens = [_token(match) for match in _TOKEN.finditer(sentence)]
    last_finite, expects_verb, previous = "", True, _BOUNDARY
    for index, token in enumerate(tokens):
        rest = tokens[index + 1 :]
        if token.tag == "clitic":
            token.tag = "aux" if token.word != "'" and _is_contraction(previous, rest) else "'s"
        elif token.tag == "capital":
            _tag_capitalised(token, tokens[index - 1] if index else _BOUNDARY, rest)
        if token.tag == "noun" and (verb := _as_verb(token, previous, rest, expects_verb, last_finite)):
            token.tag, token.verb = "verb", verb
        if token.tag == "aux" or (
            token.verb and token.verb.form != "ing" and not _is_participle(token, rest)
        ):
            last_finite, expects_verb = token.verb.form if token.verb else "aux", False
        elif token.tag in _OPENS_A_CLAUSE:
            expects_verb = True
        if token.tag not in ("adverb", "not"):
            previous = token
    return tokens


def _token(match: re.Match[str]) -> Token:
    """Tag a token by itself. A capital or a clitic gets a provisional tag, which `tag` then settles."""
    kind = match.lastgroup or ""
    text = match[kind]
    word = text.lower()
    if kind in ("code", "quoted"):
        tag = "name"
    elif kind in ("date", "number") or word in ("'s", "'"):
        tag = kind
    elif text[0].isupper() and text != "I":
        tag = "capital"
    elif word in _FUNCTION_WORD_TAGS:
        tag = _FUNCTION_WORD_TAGS[word]
    elif _IDENTIFIER.search(text) or (word in lexicon.TOOLS and word not in lexicon.PLAIN_WORD_TOOLS):
        tag = "name"
    else:
        tag = "adverb" if _is_adverb(word) else "noun"
    return Token(text, word, tag, *match.span(), quoted=kind in ("code", "quoted"))


def _is_adverb(word: str) -> bool:
    return word.endswith("ly") and len(word) > 4 and "-" not in word and word not in lexicon.NOT_ADVERBS


def _is_contraction(previous: Token, rest: list[Token]) -> bool:
    """True if 's stands for "is" or "has", and not for possession."""
    following, after = [*rest, _BOUNDARY, _BOUNDARY][:2]
    verb = lexicon.VERBS.get(following.word) if following.tag == "noun" else None
    if previous.tag in ("pronoun", "relative") or following.tag in ("prep", "det", "aux", "not", "adverb"):
        return True
    return verb is not None and verb.form not in ("base", "s") and after.tag not in ("noun", "aux")


def _tag_capitalised(token: Token, before: Token, rest: list[Token]) -> None:
    """Tag a capitalised word as a name, unless it only opens the sentence."""
    token.tag = "name"
    if before.tag != "start" and before.word != ":" and token.text not in ("He", "She", "It", "They", "We"):
        return
    following = next((later for later in rest if later.tag != "adverb"), _BOUNDARY)
    verb = lexicon.VERBS.get(following.word) if following.tag == "noun" else None
    is_subject = following.tag in ("aux", "clitic") or (verb is not None and verb.form in ("s", "ed", "past"))
    closed = _FUNCTION_WORD_TAGS.get(token.word)
    if (
        closed
        and not (token.word in lexicon.MODALS and is_subject)
        and not (len(token.text) > 1 and token.text.isupper() and is_subject)
    ):
        token.tag = closed
    elif (token.word.endswith("ing") or token.word in lexicon.VAGUE) and rest and rest[0].tag == "prep":
        token.tag = "noun"
    elif _is_adverb(token.word) and following.tag in (",", "pronoun", "det"):
        token.tag = "adverb"
    elif (
        token.word in lexicon.VERBS
        and token.word not in lexicon.TOOLS
        and not is_subject
        and following.tag not in ("and", ",", "noun")
    ):
        token.tag = "noun"


def _is_participle(token: Token, rest: list[Token]) -> bool:
    """True for "written" in "The service written in Go", where the main verb is still to come."""
    return (
        token.verb is not None
        and token.verb.form in ("ed", "participle")
        and bool(rest)
        and rest[0].tag == "prep"
    )


def _as_verb(
    token: Token, previous: Token, rest: list[Token], expects_verb: bool, last_finite: str
) -> VerbForm | None:
    """Return the token's verb form if its neighbours show it to be a verb, and otherwise None."""
    following = rest[0] if rest else _BOUNDARY
    verb = lexicon.VERBS.get(token.word) or _unknown_verb(token.word, previous, rest)
    if verb is None or previous.tag in ("det", "'s"):
        return None
    has_complement = following.tag in _STARTS_AN_OBJECT or following.tag == "capital"
    if previous.tag == "aux":
        takes_base = previous.word in lexicon.DO | lexicon.MODALS
        is_attribute = previous.word in lexicon.HAVE and following.tag == "noun" and verb.form == "ing"
        return (
            verb
            if ((verb.form == "base") == takes_base and verb.form != "s" and not is_attribute)
            or (verb.lemma == token.word != "" and takes_base)
            else None
        )
    if previous.word == "to":
        return verb if verb.form == "base" and (has_complement or following.tag == "pronoun") else None
    if previous.tag in ("verb", "prep"):
        return (
            verb
            if verb.form == "ing" and has_complement and (previous.tag == "verb" or following.tag != "prep")
            else None
        )
    if (
        (following.word == "of" and verb.lemma not in ("consist", "compose", "make"))
        or following.tag == "aux"
        or following.tag == "start"
    ):
        return None
    if verb.form in ("ing", "ed", "participle"):
        return (
            verb
            if has_complement
            or (expects_verb and verb.form == "ed" and previous.tag != "start" and following.tag != ",")
            else None
        )
    if not expects_verb:
        return verb if verb.form == "past" else None
    if verb.form == "base":
        plural = previous.tag == "noun" and previous.word.endswith("s")
        joins = previous.tag == "and" and last_finite != "s"  # Not in "listens on port 80 and port 443".
        follows_subject = previous.tag in ("pronoun", "start", "relative") or (
            not last_finite and (plural or previous.tag == "name")
        )
        fits = joins or follows_subject
        return verb if fits and (has_complement or previous.tag in ("pronoun", "start")) else None
    after = lexicon.VERBS.get(following.word) if following.tag == "noun" else None
    is_modifier = (
        previous.tag == "noun"
        and following.tag == "noun"
        and (
            following.word in lexicon.TYPE_OF_NOUN
            or (after and after.form == "s" and len(rest) > 1 and rest[1].tag != "prep")
        )
    )
    return None if is_modifier else verb


def _unknown_verb(word: str, previous: Token, rest: list[Token]) -> VerbForm | None:
    """Guess an unlisted verb from its ending, only where little else could stand."""
    following = rest[0] if rest else _BOUNDARY
    if len(word) < 5 or not word.isalpha():
        return None
    if word.endswith("ed") and (following.tag in ("prep", "capital", "name") or following.word == "the"):
        return VerbForm(word, "ed")
    is_only_verb = not any(
        later.tag == "aux" or (later.tag == "noun" and later.word in lexicon.THIRD_PERSON_FORMS)
        for later in rest
    )
    has_complement = following.tag in ("capital", "name") or following.word in (
        "the",
        "to",
        "from",
        "into",
        "with",
    )
    if re.search("[^su]s$", word) and previous.tag in ("name", "noun") and has_complement and is_only_verb:
        return VerbForm(
            re.sub("ies$", "y", word)
            if word.endswith("ies")
            else re.sub(r"(?<=ss|ch|sh)es$|(?<=x)es$|s$", "", word),
            "s",
        )
    return None
