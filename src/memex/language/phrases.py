"""Groups tagged words into noun phrases and verb groups, and finds what each noun names or refers to."""

import re
from dataclasses import dataclass, field, replace

from memex.language import entity_names, lexicon
from memex.language.predicates import USER, Thing
from memex.language.tagger import NOMINAL, Token
from memex.text.words import word_set

_NAME_LINKS = word_set("of de da do du der van von la las los del &")
_FILLERS = word_set("new old main entire whole current same own latest existing")
# After a name, these say what it is and are no part of it.
_ONLY_DESCRIBES = word_set("city town village band club league company mission series")
_DEPLOYMENTS = word_set("cluster server backend")
_YEAR = re.compile(r"1[5-9]\d\d|20\d\d")


@dataclass
class Noun:
    """A noun phrase.

    `thing` is what it names, if anything. `is_name` is true for a real name, and false for a plain label such
    as "the importer". In "Dana's manager" and "the owner of Billing", `role` is the noun and `owner` the
    other party.
    """

    thing: Thing | None = None
    is_name: bool = False
    role: str = ""
    owner: "Noun | None" = None
    determiner: str = ""
    pronoun: str = ""
    is_date: bool = False
    is_value: bool = False
    nobody: bool = False
    # It is "we" or a subject left out, which may mean a household or a team at work.
    may_be_a_team: bool = False

    @property
    def head(self) -> str:
        """The last word of the role, in lower case."""
        return self.role.rpartition(" ")[2].lower()

    @property
    def contains_a_name(self) -> bool:
        """True if the role contains a name, as "Q3 completion" does."""
        return self.role != self.role.lower()

    def as_a_name(self) -> "Noun":
        """Return a copy that counts as a name, if it names anything."""
        return replace(self, is_name=self.thing is not None)


def thing_named(name: str, description: str = "") -> Thing:
    """Return a name with the type that its own words, or a description of it, state."""
    name = name[: entity_names.MAX_NAME_LENGTH]
    words = name.lower().split()
    if described := lexicon.TYPE_OF_NOUN.get(description.lower().rpartition(" ")[2]):
        return Thing(name, described, stated=True, description=description)
    if words == [USER.name]:
        return USER
    classifier = "" if len(words) < 2 else words[0] if words[0] in ("project", "team") else words[-1]
    if kind := lexicon.TYPE_OF_NOUN.get(classifier):
        return Thing(name, kind, stated=True, description=description or None)
    return Thing(
        name, "concept" if lexicon.TOOLS.isdisjoint(words[:2]) else "tool", description=description or None
    )


def take_noun_phrase(tokens: list[Token], index: int, sentence: str) -> tuple[Noun, int]:
    """Return the noun phrase that starts at `index`, with any owner, and the index after it."""
    first = tokens[index]
    if first.tag == "pronoun":
        if first.word in ("i", "we", "me", "us"):
            return Noun(USER, is_name=True, may_be_a_team=first.word in ("we", "us")), index + 1
        return Noun(pronoun=first.word), index + 1
    determiner = ""
    while index < len(tokens) and tokens[index].tag in ("det", "nobody"):
        determiner, index = tokens[index].word, index + 1
    start = index
    while index < len(tokens) and (step := _tokens_in_phrase(tokens, start, index)):
        index += step
    noun = _classify(tokens[start:index], determiner, sentence)
    noun.nobody = first.tag == "nobody"
    if determiner in lexicon.POSSESSIVES and noun.role:
        noun.owner = Noun(USER, is_name=True) if determiner in ("my", "our") else Noun(pronoun=determiner)
    elif determiner in lexicon.DEFINITE - {"the"} and start == index:
        noun.pronoun = "it"
    if index + 1 >= len(tokens) or tokens[index + 1].tag not in (*NOMINAL, "det"):
        return noun, index
    if tokens[index].tag == "'s":
        owned, index = take_noun_phrase(tokens, index + 1, sentence)
        thing, owner = owned.thing if owned.is_name else None, noun if owned.role else None
        return replace(
            owned, thing=thing, is_name=owned.is_name and not owner, owner=owner, determiner="the"
        ), index
    if tokens[index].word == "of" and noun.role:
        owner, index = take_noun_phrase(tokens, index + 1, sentence)
        if (
            noun.role in lexicon.PLACE_NOUNS
            and owner.is_name
            and not owner.role
            and determiner in ("the", "")
        ):
            return owner, index  # "the city of Ghent"
        return replace(noun, thing=None, is_name=False, owner=owner), index
    return noun, index


def _tokens_in_phrase(tokens: list[Token], start: int, index: int) -> int:
    """Return how many tokens from `index` on still belong to the noun phrase that began at `start`."""
    token, ahead = tokens[index], tokens[index + 1 : index + 3]
    if token.tag in NOMINAL:
        return 0 if index > start and "date" in (token.tag, tokens[index - 1].tag) else 1
    if index == start:
        return int(token.tag == "adverb" and bool(ahead) and ahead[0].tag == "noun")
    before, gap = tokens[index - 1], int(bool(ahead) and ahead[0].word in ("the", "la", "las", "los"))
    if not _is_capitalised(before) or len(ahead) <= gap or not _is_capitalised(ahead[gap]):
        return 0
    if token.word in _NAME_LINKS and before.start > 0 and lexicon.TYPE_OF_NOUN.get(before.word) != "person":
        return gap + 1  # "Bank of the West"
    if token.word == "for" and index - start > 1 and len(ahead) > 1 and all(map(_is_capitalised, ahead)):
        return int(tokens[start - 1].word == "the")  # "the Coastal Centre for Tide Studies"
    is_last_word = len(ahead) == 1 or ahead[1].tag not in NOMINAL
    if (
        token.word == "and"
        and not gap
        and is_last_word
        and index - start > 2
        and tokens[index - 2].word == "of"
    ):
        return 1  # "Ministry of Trade and Industry"
    return int(
        token.tag == "'s" and index - start > 1 and tokens[start - 1].word == "the"
    )  # "the Old Mariners' Club"


def _is_capitalised(token: Token) -> bool:
    return token.tag == "name" and token.text[0].isupper()


def _original_text(words: list[Token], sentence: str) -> str:
    if len(words) == 1:
        return words[0].text.strip()
    return re.sub(r'[`"“”]', "", " ".join(sentence[words[0].start : words[-1].end].split()))


def _classify(words: list[Token], determiner: str, sentence: str) -> Noun:
    """Make a noun of the words, as a date, a value, a label or a name."""
    if not words:
        return Noun(determiner=determiner)
    first, last = words[0], words[-1]
    if last.tag == "date" or (_YEAR.fullmatch(last.text) and first.word in (last.word, "year")):
        has_year = _YEAR.search(last.text) or (last.text[0].isdigit() and not last.text[-1].isalpha())
        return Noun(Thing(last.text, "event") if has_year else None, is_name=True, is_date=True)
    if first.tag == "number" and all(word.tag != "name" for word in words):
        return Noun(Thing(_original_text(words, sentence)), is_name=True, is_value=True)
    is_a_kind = determiner in lexicon.INDEFINITE and not last.quoted and last.word not in lexicon.TOOLS
    if is_a_kind or (last.tag == "noun" and "-" not in last.text) or last.word in ("ceo", "cto", "pm"):
        thing, is_name = _labelled_thing(
            [word for word in words if word.word not in _FILLERS] or words, determiner, sentence
        )
        return Noun(thing, is_name, role=_original_text(words, sentence), determiner=determiner)
    return _named_noun(words, determiner, sentence)


def _named_noun(words: list[Token], determiner: str, sentence: str) -> Noun:
    """Make a noun whose name is the last run of words that are not plain nouns. Earlier words describe it."""
    cut = len(words) - 1 - (len(words) > 1 and words[-1].tag == "number")  # "port 80"
    while cut and (words[cut - 1].tag != "noun" or words[cut - 1].word in _NAME_LINKS):
        cut -= 1
    if cut == 1 and words[0].word in ("project", "team"):
        cut = 0
    name = _original_text(words[cut:], sentence)
    if not (entity_names.could_be_a_name(name) or words[-1].text[0].isupper()):
        return Noun(determiner=determiner)
    described = (
        _original_text(words[:cut], sentence) if cut and words[cut - 1].word in lexicon.TYPE_OF_NOUN else ""
    )
    is_a_role = determiner in lexicon.POSSESSIVES and (cut > 0 or words[-1].text.isupper())  # "our CI"
    return Noun(
        thing_named(name, described),
        True,
        _original_text(words, sentence) if is_a_role else "",
        determiner=determiner,
    )


def _labelled_thing(words: list[Token], determiner: str, sentence: str) -> tuple[Thing | None, bool]:
    """Return what a phrase that ends in a plain noun names, and whether that counts as a real name.

    Examples are "the billing service" and "the `jq` tool".
    """
    first, head = words[0], words[-1].word
    kind, names = lexicon.TYPE_OF_NOUN.get(head), sum(word.tag in ("name", "number") for word in words[:-1])
    is_tool = (
        first.tag == "name"
        and first.word in lexicon.TOOLS - lexicon.LANGUAGES
        and (kind in (None, "tool") or head in _DEPLOYMENTS)
    )
    if len(words) == 2 and (first.quoted or is_tool):
        return thing_named(first.text.strip() or head), True
    if determiner in lexicon.INDEFINITE | (lexicon.POSSESSIVES - {"my", "our"}):
        return None, False
    if names == len(words) - 1 > 0 and (kind == "tool" or head in _ONLY_DESCRIBES):
        return thing_named(_original_text(words[:-1], sentence), head), True  # "the Old Mariners band"
    if len(words) > 4 or (len(words) == 1 and kind in ("person", "location", "organization")):
        return None, False
    if (head in lexicon.VAGUE or head.endswith("ed")) and not names:
        return None, False
    thing = thing_named(_original_text(words, sentence))
    return thing, thing is USER or kind in ("project", "organization") or (
        names > 0 and kind not in (None, "person")
    )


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


def group_phrases(tokens: list[Token], sentence: str) -> list[Phrase]:
    """Group tokens into noun phrases and verb groups. Other tokens stay as they are."""
    phrases: list[Phrase] = []
    index = 0
    while index < len(tokens):
        tag = tokens[index].tag
        phrase: Phrase
        if _starts_verb(tokens, index):
            phrase, index = _take_verb_group(tokens, index)
        elif tag in (*NOMINAL, "det", "pronoun", "nobody"):
            phrase, index = take_noun_phrase(tokens, index, sentence)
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


_THIRD_PERSON = word_set("it he she they its his her their him them")
_BETWEEN_PEOPLE = word_set("manage mentor report supervise hire meet pair help")


class References:
    """Resolves "it", "she", "the company" or a first name to something earlier in the same text."""

    def __init__(self) -> None:
        self._topic: Noun | None = None
        self._last_object: Noun | None = None
        self._names: list[Noun] = []
        # After "Acme is the owner of Atlas", "the project" could be either.
        self._topic_is_clear = True
        self._two_people = False

    def new_sentence(self) -> None:
        self._last_object = None

    def note(self, subjects: list[Noun], objects: list[Noun], is_main: bool, verb: str) -> None:
        """Remember a clause's nouns, for later ones to refer to."""
        self._two_people |= (
            any(noun.owner and noun.owner.is_name and not noun.owner.role for noun in objects)
            and verb != "be"
        )
        self._two_people |= verb in _BETWEEN_PEOPLE and any(
            noun.is_name and not noun.role for noun in objects
        )
        if is_main and subjects and subjects[0].thing not in (None, USER):
            self._topic, self._topic_is_clear = subjects[0], not any(noun.owner for noun in objects)
        self._last_object = next((noun for noun in objects if noun.thing), self._last_object)
        self._names += [noun for noun in (*subjects, *objects) if noun.is_name and not noun.is_date]
        self._names += [noun.owner for noun in (*subjects, *objects) if noun.owner and noun.owner.is_name]

    def resolve(self, noun: Noun, as_subject: bool = False) -> Noun:
        """Return the earlier noun that this one stands for, or the noun itself if that is unclear."""
        if noun.owner:
            return replace(noun, owner=self.resolve(noun.owner, as_subject=True))
        if noun.pronoun in ("he", "she") and self._two_people:
            return noun
        if noun.pronoun in _THIRD_PERSON:
            return (self._topic if as_subject else self._last_object) or noun
        word = noun.thing.name if noun.thing else noun.role
        is_short = noun.determiner in lexicon.DEFINITE or (noun.is_name and word.istitle())
        if not is_short or not word.isalpha():
            return noun
        for earlier in reversed(self._names):
            words = earlier.thing.name.lower().split() if earlier.thing else []
            if len(words) > 1 and word.lower() in (words[0] if noun.is_name else "", words[-1]):
                return earlier
        return self._topic if as_subject and self._topic and not noun.thing and self._topic_is_clear else noun

    def with_owner(self, noun: Noun) -> Noun:
        """Resolve a subject that names an attribute, giving it the topic as its owner.

        In "Billing uses Redis. The timeout is 30 s", the timeout is Billing's.
        """
        if (
            noun.role
            and noun.determiner == "the"
            and not noun.owner
            and not noun.is_name
            and self._topic
            and self._topic_is_clear
        ):
            return replace(noun, owner=self._topic, thing=None)
        return (
            replace(noun, thing=None)
            if self._names and not noun.is_name and noun.role and not noun.owner
            else self.resolve(noun, as_subject=True)
        )
