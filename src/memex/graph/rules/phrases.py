"""Tagged words grouped into noun phrases and verb groups."""

from dataclasses import dataclass, field

from memex.graph.rules import lexicon, nouns
from memex.graph.rules.nouns import Noun
from memex.graph.rules.tagging import NOMINAL, Token

# Verbs that only say whether the next verb begins, goes on or ends.
_ASPECTS = {
    "start": "",
    "begin": "",
    "continue": "",
    "keep": "",
    "stop": "deny",
    "quit": "deny",
    "cease": "deny",
    "finish": "deny",
}


@dataclass
class Verb:
    """A verb with its auxiliaries and adverbs. `end` is its end in the sentence."""

    lemma: str
    word: str
    end: int
    finite: bool = True
    # With no auxiliary before it.
    bare: bool = False
    passive: bool = False
    past: bool = False
    # Negated, modal or an infinitive: it asserts nothing.
    unreal: bool = False
    negated: bool = False
    # It says that something has stopped, as in "no longer uses".
    ended: bool = False
    adverbs: set[str] = field(default_factory=set)


Phrase = Noun | Verb | Token


def group(tokens: list[Token], sentence: str) -> list[Phrase]:
    """Group tokens into noun phrases and verb groups. Other tokens stay as they are."""
    phrases: list[Phrase] = []
    index = 0
    while index < len(tokens):
        tag = tokens[index].tag
        phrase: Phrase
        if _starts_verb(tokens, index):
            phrase, index = _take_verb_group(tokens, index)
        elif tag in (*NOMINAL, "det", "pronoun", "nobody"):
            phrase, index = nouns.take(tokens, index, sentence)
        else:
            phrase, index = tokens[index], index + 1
        phrases.append(phrase)
    return phrases


def _starts_verb(tokens: list[Token], index: int) -> bool:
    following = (token for token in tokens[index:] if token.tag not in ("adverb", "not"))
    first, second = next(following, None), next(following, None)
    if first and first.word == "to":
        return second is not None and (second.tag == "verb" or second.word in ("be", "have"))
    return first is not None and first.tag in ("verb", "aux")


def _take_verb_group(tokens: list[Token], index: int) -> tuple[Verb, int]:
    """Return the verb group that starts at `index`, and the index after it."""
    verb, auxiliaries = Verb("", "", 0), list[str]()
    while index < len(tokens):
        token = tokens[index]
        if token.tag == "not" and not (verb.lemma and _starts_verb(tokens, index)):
            verb.negated = True
        elif token.tag == "adverb":
            verb.adverbs.add(token.word)
        elif not verb.lemma and (token.tag == "aux" or (token.word == "to" and not auxiliaries)):
            auxiliaries.append(token.word)
        elif not verb.lemma and token.verb:
            _take_main_verb(verb, token, auxiliaries)
            taken = _aspect(verb, tokens, index)
            if taken:
                index += taken
                main = tokens[index]
                assert main.verb
                verb.lemma, verb.word, verb.end = main.verb.lemma, main.word, main.end
        else:
            break
        verb.end, index = max(verb.end, token.end), index + 1
    if not verb.lemma:
        last = auxiliaries[-1]
        verb.lemma = "have" if last in lexicon.HAVE else "be" if last in lexicon.BE or last == "'s" else "do"
        verb.word, verb.past, verb.finite = (
            last,
            last in ("was", "were", "had"),
            auxiliaries[0] not in ("being", "having"),
        )
    verb.unreal = "to" in auxiliaries or not lexicon.MODALS.isdisjoint(auxiliaries)
    verb.ended |= not verb.adverbs.isdisjoint(("longer", "previously", "formerly"))
    return verb, index


def _take_main_verb(verb: Verb, token: Token, auxiliaries: list[str]) -> None:
    assert token.verb
    form = token.verb.form
    after_be = bool(auxiliaries) and (auxiliaries[-1] in lexicon.BE or auxiliaries[-1] == "'s")
    verb.lemma, verb.word = token.verb.lemma, token.word
    verb.bare = not auxiliaries
    verb.finite = bool(auxiliaries) or form not in ("ing", "participle")
    verb.passive = (form in ("ed", "participle") and after_be) or (form == "participle" and not auxiliaries)
    verb.past = auxiliaries[0] in ("was", "were", "had", "did") if auxiliaries else form in ("ed", "past")


def _aspect(verb: Verb, tokens: list[Token], index: int) -> int:
    """Return how many tokens ahead the main verb of "stopped using" or "used to own" is, or 0.

    It also marks `verb` as ended if the first verb says so.
    """
    ahead = tokens[index + 1 : index + 3]
    gap = 1 if ahead and ahead[0].word == "to" else 0
    if len(ahead) <= gap or verb.passive:
        return 0
    if verb.word == "used" and gap and ahead[1].word == "be":
        ahead[1].verb = lexicon.VerbForm("be", "base")
    if not ahead[gap].verb or not (verb.lemma in _ASPECTS or (verb.word == "used" and gap)):
        return 0
    verb.ended, verb.past = _ASPECTS.get(verb.lemma, "deny") == "deny", False
    return gap + 1
