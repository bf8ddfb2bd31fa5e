"""Rules that find decisions, preferences, facts and action items in a turn."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from memex.domain.hooks import is_agent
from memex.graph.rules import statements
from memex.graph.rules.sentences import sentences
from memex.text.terms import words
from memex.text.words import STOP_WORDS, word_set

DECISION, PREFERENCE, FACT, TASK = CATEGORIES = ("decision", "preference", "fact", "task")

_LEAD = (
    r"(?:(?:ok(?:ay)?|so|and|but|also|then|right|yes|yeah|no|actually|well|alright|great|good|oh|btw"
    r"|please|pls|hey|hmm+|nice|cool|thx|lgtm|looks good)\b[,.!]? )*"
)
_WE = r"\b(?:we|i|the team|they)"
_ADOPTING = (
    r"(?:use|using|go(?:ing)? with|stick(?:ing)? (?:with|to)|switch(?:ing)?|mov(?:e|ing) (?:\S+ ){0,4}to"
    r"|migrat(?:e|ing)|adopt(?:ing)?|standardi[sz](?:e|ing)|settle on|keep(?:ing)?|drop(?:ping)?|pin(?:ning)?"
    r"|stor(?:e|ing)|replac(?:e|ing)|host(?:ing)?|deploy(?:ing)? (?:on|to|with)|support(?:ing)?)\b"
)


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_LABELLED = re.compile(
    r"(?im)^[ \t>*#-]*(?:(?P<task>\[ \]|(?:to[ -]?do|action items?|next steps?|follow[ -]up)\**:)"
    r"|(?P<decision>(?:final )?(?:decision|decided|agreed)\**:)"
    r"|(?P<preference>preference\**:)|(?P<fact>root cause\**:))[ *]*(?P<rest>\S.*)"
)
_DECIDED = _any(
    rf"{_WE}(?:'ve| have| has| had)?(?: \w+ly| just| all)? "
    r"(?:decided|chose|chosen|picked|opted|agreed|settled on|went with)\b(?! up)",
    r"\b(?:the|our|my) (?:final )?decision (?:is|was)\b",
    rf"^{_LEAD}(?:decided|agreed) (?:to|on|that)\b|\bit(?: was|'s| is) (?:decided|agreed)\b",
)
_DUE = r"\b(?:later|tomorrow|next (?:week|sprint|month)|(?:by|before) (?:the )?(?:end|release|launch))\b"
_DAY = r"\b(?:on|by|before|next) (?:mon|tues|wednes|thurs|fri)day\b"
_STANDING = (
    r"\b(?:in|for|across) (?:this|the whole|our|all|every) (?:project|repo\w*|codebase|\w+s)\b|\beverywhere\b"
)
_NO_BRANCH = r"(?!.{0,400}\b(?:branch|main|master)\b)"
# Words of a complaint or of the moment, after which "always" or "I like" states no preference.
_IN_PASSING = r"(?!(?:get|got|see|saw|seen|forget|hit|\w+ed|said|knew|thought|that|it|this|how|what|your)\b)"
_OF_A_PERSON = {
    TASK: _any(
        r"\bto-?do:|\baction item\b|\bremind me\b|\b(?:remember|don't forget|do not forget) to\b",
        rf"{_WE} still (?:need|have) to\b|^still need to\b",
        rf"(?:{_WE}(?:'ll| will| (?:need|have) to| should| must)|^(?-i:[A-Z]\w+) (?:will|needs to)|^need to) "
        rf".{{0,400}}(?:{_DUE}|{_DAY})",
    ),
    DECISION: _any(
        _DECIDED.pattern,
        rf"\blet's (?:just |not )?{_ADOPTING}(?!.{{0,400}}\bto (?:see|check|find|debug|look)\b)",
        rf"\bwe(?:'ll|'re| will| are| won't)(?: not)?(?: going to)?(?: be| now)? {_ADOPTING}",
        r"\b(?:from now on|going forward|from here on)\b",
        rf"^{_LEAD}(?:go with|stick with|stop using|switch (?:\S+ ){{0,3}}to)\b{_NO_BRANCH}",
        rf"^{_LEAD}use (?!(?:the|an?|this|that|it|my|your)\b)\S+ (?:for|as) (?!(?:this|that|it|now)\b)",
        rf"(?:^{_LEAD}|, )(?:switch|migrate) (?:over |back )?(?:to|from)\b{_NO_BRANCH}",
        rf"^{_LEAD}(?:use|keep)\b.*(?:\binstead of\b|, not\b|\brather than\b|{_STANDING})",
        rf"{_WE}(?:'ve| have)? (?:switched|migrated|moved) (?:\S+ ){{0,5}}to\b",
    ),
    PREFERENCE: _any(
        rf"{_WE}(?:'d| would| really| much| strongly| generally)* (?:prefer|rather|dislike|hate)\b",
        rf"{_WE} (?:really )?(?:don't |do not )?(?:like|love|always|never) {_IN_PASSING}",
        r"\bmy (?:preference|favou?rite)\b|^i want .*, not\b",
        rf"^{_LEAD}(?:always|never(?! mind)|prefer|don't ever|(?:don't|do not) (?:use|.* without asking))\b",
        rf"^{_LEAD}(?:don't|do not) (?:add|put|write|commit|include) (?!(?:the|an?|this|that|it|any\w+)\b)"
        r"(?!.{0,400}\b(?:yet|now|here)\b)",
        r", (?:don't|do not|never) use\b",
    ),
    FACT: _any(
        rf"^{_LEAD}(?:remember|note|keep in mind|fyi|for the record|heads[ -]up|for future reference)"
        r"(?: that|[:,])",
        r"^fyi\b|\bmy name is\b|\b(?:root cause|deadline) (?:is|was)\b|\bturn(?:s|ed) out\b",
        r"^(?:our|my) (?:[\w-]+ ){1,4}(?:is|are|lives?|runs?) (?:in|on|at|under|called|named|due)\b",
        r"^i(?:'m| am) (?:allergic|based|an? \w+)\b",
    ),
}
_OF_AN_AGENT = {DECISION: _DECIDED, FACT: _any(r"\broot cause (?:is|was)\b")}
_UNSETTLED = _any(
    r"\?[\s\"')!]*$|^(?:if|unless|suppose|imagine|what if|should|shall|maybe|perhaps)\b",
    r"\b(?:maybe|perhaps|might|not sure|whether|haven't (?:yet )?decided|not decided|for example)\b",
    r"^as (?:you|we) |\b(?:according to|from|in) (?:my |your |the )?(?:memory|memex)\b",
    r"\byou (?:decided|chose)\b",
)
_REQUEST = _any(
    r"\?[\s\"')!]*$",
    rf"^{_LEAD}(?:(?:can|could|would|will) you|what|why|how|which|where|when|who|does|do|is|are|add|fix"
    r"|run|write|make|show|explain|create|update|check|look|help|tell|give|find|implement|refactor|remove"
    r"|delete|rename|try|read|list|review|continue|commit|push|build|test|change|generate|thanks?|set up"
    r"|install|debug|summari[sz]e|go ahead)\b",
)
_NO_SUBSTANCE = STOP_WORDS | word_set(
    """
    let's let go going use using keep decided agreed chose ok okay option one first second now always never
    prefer like love stick approach way idea plan remember todo decision yes good great sounds forward
    lets dont
    """
)
# As in "We chose Redis, can you wire it in?"
_ASKING_TAIL = re.compile(r"(?i)[,;:—–-] *(?:so |and )?(?:can|could|would|will) you\b[^?\n]{0,400}+\?")
# Up to where it belongs. "Lets" and "were" are words too, so they count only where a clause opens.
_UNTYPED_APOSTROPHE = re.compile(
    r"(?i)\b(?:don(?=t\b)|won(?=t\b)|we(?=ve\b))"
    r"|(?:^|(?<=[,;] )|(?<=\bok )|(?<=\bso )|(?<=okay )|(?<=yeah )|(?<=then )|(?<=actually ))"
    r"(?:let(?=s\b)|we(?=re \w+ing\b))"
)
# As in "Drop it, switch to RQ", which needs the sentence before.
_POINTS_BACK = re.compile(rf"(?i){_LEAD}(?:let's )?(?:drop|ditch|scrap|replace|switch|move) (?:it|them)\b")
_QUOTED = re.compile(r"(?ms)^[ \t]*```.*?(?:^[ \t]*```|\Z)|^>[^\n]*")
_LONGEST_SENTENCE = 400
# A longer turn is mostly something pasted, whose statements are not the speaker's.
_LONGEST_TYPED = 2000
_LONGEST_READ = 20_000
_MOST_IN_A_TURN = 12


class Takeaway(NamedTuple):
    category: str
    statement: str


def takeaways(text: str, speaker: str, at: int) -> list[Takeaway]:
    """An agent narrates every step, so only its plainest statements count."""
    found = _read(_QUOTED.sub("", text[:_LONGEST_READ]), is_agent(speaker), at)
    kept = [
        each for each in found if len(each.statement) <= _LONGEST_SENTENCE and _has_substance(each.statement)
    ]
    return list(dict.fromkeys(kept))[:_MOST_IN_A_TURN]


def settled_part(text: str) -> str:
    """Without its questions, guesses and quotations."""
    return " ".join(each for each in _sentences(_QUOTED.sub("", text)) if not _UNSETTLED.search(each))


def _with_apostrophes(sentence: str) -> str:
    return _UNTYPED_APOSTROPHE.sub(lambda match: f"{match[0]}'", sentence.replace("’", "'"))


def _sentences(text: str) -> list[str]:
    return sentences(_ASKING_TAIL.sub(".", text))


def _read(text: str, by_agent: bool, at: int) -> Iterator[Takeaway]:
    for match in _LABELLED.finditer(text):
        category = next(name for name in CATEGORIES if match[name])
        if not (by_agent and match[category] == "[ ]") and not match["rest"].endswith("?"):
            label = {TASK: "To do", FACT: "Root cause"}.get(category, category.title())
            yield Takeaway(category, f"{label}: {match['rest'].strip()}")
    rules = _OF_AN_AGENT if by_agent else _OF_A_PERSON
    for before, sentence in pairwise(["", *_sentences(_LABELLED.sub("", text))]):
        if len(sentence) > _LONGEST_SENTENCE:
            continue
        plain = _with_apostrophes(sentence)
        found = next((name for name, pattern in rules.items() if pattern.search(plain)), None)
        if found and not _UNSETTLED.search(plain):
            whole = f"{before} {sentence}".lstrip()
            needs_it = _POINTS_BACK.match(plain) and len(whole) <= _LONGEST_SENTENCE
            yield Takeaway(found, whole if needs_it else sentence)
        elif not by_agent and len(text) <= _LONGEST_TYPED and _states_a_relation(plain, at):
            yield Takeaway(FACT, sentence)


def _states_a_relation(sentence: str, at: int) -> bool:
    return not _REQUEST.search(sentence) and bool(statements.read(sentence, at).assertions)


def _has_substance(sentence: str) -> bool:
    """ "Let's go with that" means nothing outside its conversation."""
    return any(word.text not in _NO_SUBSTANCE and word.text != "redacted" for word in words(sentence))
