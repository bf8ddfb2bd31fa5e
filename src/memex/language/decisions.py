"""Finds the decisions, preferences, facts and tasks that a person states in a turn.

Most real decisions cannot be told by their wording, so this keeps only the plain ones: those that were typed,
that will last, and that are clear without their conversation. The rest stay searchable as exchanges.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from memex.domain.categories import DECISION, FACT, PREFERENCE, STATEMENTS, TASK
from memex.domain.hooks import is_agent
from memex.graph.rules import statements
from memex.graph.rules.sentences import sentences
from memex.language.pasting import typed_part, without_quotations
from memex.text.terms import words
from memex.text.words import STOP_WORDS, word_set

_LEAD = (
    r"(?:(?:ok(?:ay)?|so|and|but|also|then|right|yes|yeah|no|actually|well|alright|great|good|oh|btw"
    r"|please|pls|hey|hmm+|nice|cool|thx|lgtm|looks good|wait|i think)\b[,.!]? )*"
)
_WE = r"\b(?:we|i|the team|they)"
_ADOPTING = (
    r"(?:use|using|go(?:ing)? with|stick(?:ing)? (?:with|to)|switch(?:ing)?|mov(?:e|ing) (?:\S+ ){0,4}to"
    r"|migrat(?:e|ing)|adopt(?:ing)?|standardi[sz](?:e|ing)|settle on|keep(?:ing)?|drop(?:ping)?|pin(?:ning)?"
    r"|stor(?:e|ing)|replac(?:e|ing)|renam(?:e|ing)|(?:completely |entirely )?remov(?:e|ing)"
    r"|host(?:ing)?|deploy(?:ing)? (?:on|to|with)|support(?:ing)?)\b"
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
_CUES = {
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
        # A choice that is defended, and a thing that is gone for good.
        r"\blet's (?!first|see|check|look|try)\w+ .{10,200} (?:because|since|so that) ",
        r"\bwe (?:explicitly|deliberately|intentionally) |\bwe .{0,80}\b(?:on purpose|by design)\b",
        r"\bthat's why we\b|\bwe (?:don't|do not) .{0,80}\bany ?more\b|\bwe no longer\b",
        # A norm for every case, or for the future.
        r"\bwe (?:should|must|need to|have to)\b.{0,200}\b(?:any|every|each|always|never)\b",
        r"\bwe (?:need to|have to|must|should) (?:make sure|ensure)\b|\bwe don't want to\b",
        r"\bonly .{1,60} should\b|\b(?:should|must) (?:never|only)\b",
        r"\bmake sure that .{1,60} should\b|\bin (?:this|our) (?:repo\w*|project|codebase),? we\b",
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
_UNSETTLED = _any(
    r"\?[\s\"')!]*$|^(?:if|unless|suppose|imagine|what if|should|shall|maybe|perhaps)\b",
    r"\b(?:maybe|perhaps|might|not sure|whether|haven't (?:yet )?decided|not decided|for example)\b",
    r"^as (?:you|we) |\b(?:according to|from|in) (?:my |your |the )?(?:memory|memex)\b",
    r"\byou (?:decided|chose)\b|\b(?:let's say|in theory|wondering)\b",
)
# It holds for the step in hand, or points at something that only its conversation names.
_UNCLEAR = _any(
    r"\b(?:for now|for the moment|temporar\w+|this time|right now)\b|:$",
    r"\b(?:option|approach|alternative|variant|solution) (?:[a-e]|\d+|one|two)\b",
    rf"^{_LEAD}let's (?!drop|ditch|scrap|replace|switch|move)\w+ (?:it|them|th(?:is|at)(?= too|\W*$)|to)\b",
)
_REQUEST = _any(
    r"\?[\s\"')!]*$",
    rf"^{_LEAD}(?:(?:can|could|would|will) you|what|why|how|which|where|when|who|does|do|is|are|add|fix"
    r"|run|write|make|show|explain|create|update|check|look|help|tell|give|find|implement|refactor|remove"
    r"|delete|rename|try|read|list|review|continue|commit|push|build|test|change|generate|thanks?|set up"
    r"|install|debug|summari[sz]e|go ahead)\b",
)
# It goes on from something else, or reports what a program printed.
_NOT_A_BARE_FACT = re.compile(
    r"^(?:the|th[oe]se|this|that|it|now|but|and|so)\b"
    r'|[:"]\s| - |\(\)|\bshould\b|\d:\d\d|\b[0-9a-f]{7,}\b'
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
MAX_SENTENCE = 400
MAX_IN_A_TURN = 12
# A bare fact has no words that mark it as meant to last, so it counts only in a turn that says little else.
MAX_TURN_OF_FACTS = 200


class Takeaway(NamedTuple):
    category: str
    statement: str


def takeaways(text: str, speaker: str, at: int) -> list[Takeaway]:
    """Return a turn's lasting statements. An agent makes none: it narrates, and echoes what it is told."""
    if is_agent(speaker):
        return []
    found = _read(typed_part(text), at, bare_facts=len(text) <= MAX_TURN_OF_FACTS)
    kept = [own for own in found if len(own.statement) <= MAX_SENTENCE and _has_substance(own.statement)]
    return list(dict.fromkeys(kept))[:MAX_IN_A_TURN]


def category_of(statement: str) -> str:
    """Return the category of a statement that someone asked to have remembered."""
    return next((own.category for own in _read(statement[:MAX_SENTENCE], 0, bare_facts=False)), FACT)


def settled_part(text: str) -> str:
    """Return what was typed, without its questions and guesses."""
    return " ".join(sentence for sentence in _sentences(typed_part(text)) if not _UNSETTLED.search(sentence))


def _with_apostrophes(sentence: str) -> str:
    return _UNTYPED_APOSTROPHE.sub(lambda match: f"{match[0]}'", sentence.replace("’", "'"))


def _sentences(text: str) -> list[str]:
    return sentences(_ASKING_TAIL.sub(".", text))


def _read(text: str, at: int, bare_facts: bool) -> Iterator[Takeaway]:
    for match in _LABELLED.finditer(text):
        category = next(name for name in STATEMENTS if match[name])
        if not match["rest"].endswith("?"):
            label = {TASK: "To do", FACT: "Root cause"}.get(category, category.title())
            yield Takeaway(category, f"{label}: {match['rest'].strip()}")
    for before, sentence in pairwise(["", *_sentences(_LABELLED.sub("", text))]):
        plain = without_quotations(_with_apostrophes(sentence[:MAX_SENTENCE]))
        if len(sentence) > MAX_SENTENCE or _UNSETTLED.search(plain) or _UNCLEAR.search(plain):
            continue
        if category := next((name for name, pattern in _CUES.items() if pattern.search(plain)), ""):
            if not _POINTS_BACK.match(plain):
                yield Takeaway(category, sentence)
            elif before:
                yield Takeaway(category, f"{before} {sentence}")
        elif bare_facts and _states_a_relation(sentence, at):
            yield Takeaway(FACT, sentence)


def _states_a_relation(sentence: str, at: int) -> bool:
    """Return whether a sentence says nothing but how named things stand to each other."""
    if _REQUEST.search(sentence) or _NOT_A_BARE_FACT.search(sentence):
        return False
    found = statements.read(sentence, at)
    return bool(found.assertions) and not found.uncovered


def _has_substance(sentence: str) -> bool:
    """ "Let's go with that" means nothing outside its conversation."""
    return any(word.text not in _NO_SUBSTANCE and word.text != "redacted" for word in words(sentence))
