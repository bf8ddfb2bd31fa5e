"""Finds the decisions, preferences, facts and tasks that a person states in a turn.

What they typed is first told from what they pasted or quoted. Most real decisions cannot be told by their
wording, so this keeps only the plain ones: those that were typed, that will last, and that are clear without
their conversation. The rest stay searchable as exchanges.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from memex.domain.categories import DECISION, FACT, PREFERENCE, STATEMENTS, TASK
from memex.domain.hooks import is_agent
from memex.language import parser
from memex.language.sentences import sentences
from memex.text.patterns import Lazy
from memex.text.terms import words
from memex.text.words import STOP_WORDS, word_set

# A longer prompt is mostly something pasted, so only its opening counts as typed.
MAX_TYPED = 1500

_FENCED_OR_QUOTED = Lazy(r"(?ms)^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)|^[ \t]*>[^\n]*|\"\"\".*?(?:\"\"\"|\Z)")
# A colon that ends a clause, as opposed to one in a time, a path or a URL.
_COLON = Lazy(r":(?=\s|$)")
# Before a colon, these only name what the speaker is about to say themselves.
_OWN_LEAD_IN = Lazy(
    r"(?i)(?:^|\b)(?:decision|decided|agreed|preference|rules?|convention|to[ -]?do|action items?"
    r"|next steps?|follow[ -]up|note|remember|reminder|fyi|btw|ps|also|again|actually|update|important"
    r"|record|reference|heads[ -]up|mind|cause|now on|forward|plans?|things?|is|thoughts?)\W*$"
)
_HANDS_OVER = Lazy(
    r"(?i)\b(?:this|these|following|below|here(?:'s| is| are)?|says?|said|wrote|writes|sent|from|got)\b"
)
# The opening of a letter, a mail's header, or a line of a chat.
_CORRESPONDENCE = Lazy(
    r"(?m)^[ \t]*(?:(?i:hi|hello|hey|dear)(?: [\w.]+){0,3},[ \t]*$|(?:From|Subject|To|Cc|Sent): "
    r"|On .{6,80} wrote:|-{3,} ?(?i:forwarded|original)|\[?\d{1,2}:\d\d\b"
    r"|@?[A-Z]\w+(?: [A-Z]\w+)? +\[?\d{1,2}:\d\d"
    r"|@?[\w-]+ (?:commented|reviewed|requested changes)\b)"
)
# A reviewer's advice, or a role given to a model. Either marks the whole paragraph as pasted.
_BORROWED = Lazy(r"(?m)(?:^|[.!] )(?:Consider \w+ing|Consider whether|You are an?|Act as an?|Your task is) ")
# A document's heading, a line that only names the source of what follows, or an arrow at the text before it.
_HEADED = Lazy(
    r"(?im)^#{1,4} |^(?:\w+ ){0,3}(?:review|feedback|ticket|comment)s?(?: - |\n\n)"
    r"|\A(?s:.*?)(?:\s<-+ |\n\^+ )"
)
# A line from a terminal, a log, a diff or a program.
_OUTPUT = Lazy(
    r"^(?:\s{4}|\t|\s*[$❯⎿⏺│├└✓✗+@{}<]|\s*(?://|/\*)|\s*\d{2,}[\s:-]|\s*\[?[A-Z]{4,}\]? )"
    r"|\.\w{1,4}:\d+:|[{};]\s*$"
)


def typed_part(text: str) -> str:
    """Return a prompt without its code, quotations and logs, and without all that follows a paste's start."""
    text = _FENCED_OR_QUOTED.re.sub("", text[: 20 * MAX_TYPED])
    if len(text) > MAX_TYPED:
        text = text.strip().partition("\n\n")[0]
        if len(text) > MAX_TYPED:
            return ""
    if letter := _CORRESPONDENCE.re.search(text):
        text = text[: letter.start()]
    if heading := _HEADED.re.search(text):
        text = text[: heading.start()]
    if borrowed := _BORROWED.re.search(text):
        text = text[: borrowed.start()].rpartition("\n\n")[0]
    for colon in _COLON.re.finditer(text):
        lead_in = re.split(r"[.!?]\s|\n", text[: colon.start()])[-1]
        if _introduces_a_paste(lead_in, text[colon.end() :]):
            text = text[: colon.end()]
            break
    return "\n".join(line for line in text.split("\n") if not _OUTPUT.re.search(line))


def without_quotations(sentence: str) -> str:
    """Replace each quotation and piece of code by a name, so that the words in it say nothing."""
    return re.sub(r'"[^"]*"|“[^”]*”|`[^`]*`|(?<!\w)\'[^\']{12,}\'(?!\w)', "Quoted", sentence)


def _introduces_a_paste(lead_in: str, rest: str) -> bool:
    """True if the text after a colon is someone else's. That is assumed unless the lead-in says otherwise."""
    if _HANDS_OVER.re.search(lead_in) and not lead_in.lower().endswith("now on"):
        return True
    return not _OWN_LEAD_IN.re.search(lead_in) and bool(rest.strip())


_LEAD = (
    r"(?:(?:ok(?:ay)?|so|and|but|also|then|right|yes|yeah|no|actually|well|alright|great|good|oh|btw"
    r"|please|pls|hey|hmm+|nice|cool|thx|lgtm|looks good|wait|i think)\b[,.!]? ){0,8}"
)
_WE = r"\b(?:we|i|the team|they)"
_ADOPTING = (
    r"(?:use|using|go(?:ing)? with|stick(?:ing)? (?:with|to)|switch(?:ing)?"
    r"|mov(?:e|ing) (?!on )(?:\S+ ){0,4}to"
    r"|migrat(?:e|ing)|adopt(?:ing)?|standardi[sz](?:e|ing)|settle on|keep(?:ing)?|drop(?:ping)?|pin(?:ning)?"
    r"|stor(?:e|ing)|replac(?:e|ing)|renam(?:e|ing)|(?:completely |entirely )?remov(?:e|ing)"
    r"|host(?:ing)?|deploy(?:ing)? (?:on|to|with)|support(?:ing)?)\b"
)


def _any_of(*patterns: str) -> Lazy:
    return Lazy("(?i)" + "|".join(patterns))


_LABELLED = re.compile(
    r"(?im)^[ \t>*#-]*(?:(?P<task>\[ \]|(?:to[ -]?do|action items?|next steps?|follow[ -]up)\**:)"
    r"|(?P<decision>(?:final )?(?:decision|decided|agreed)\**:)"
    r"|(?P<preference>preference\**:)|(?P<fact>root cause\**:))[ *]*(?P<rest>\S.*)"
)
_DECIDED = (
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
# The form that a verb has in an order. "Always fails" and "never seen" report instead.
_BARE_VERB = (
    r"(?!(?:the|an?|this|that|it|same|mind|again|been|seen|heard|done|got|had|was|saw|said|gone|i|we|in|on|at"
    r"|with|when|after|\w+[^e\W]ed|\w+[^su\W]s|\w{3,}ing)\b)\w+"
)
# An object without an article is a kind of thing, and not the one in hand.
_GENERIC = (
    r"(?!(?:the|an?|this|that|these|those|it|them|my|your|me|any\w+|more|so|too|up|out|to|in|on|at|for|with"
    r"|about|why|where|how|yet|now|here|there|and|or|until|what\w*)\b)[\w.@]"
)
_CLAUSE = rf"(?:^|[,;(] ?| - ){_LEAD}"
# After these, "should" tells what the speaker expects to find, and not what they demand.
_NORM = r"(?!(?:now|already|have (?:been|\w+ed)|work|be (?:fine|good|ok\w*|done|enough|there))\b)\w+"
_CUES = {
    TASK: _any_of(
        r"\bto-?do:|\baction item\b|\bremind me\b|\b(?:remember|don't forget|do not forget) to\b",
        rf"{_WE} still (?:need|have) to\b|^still need to\b",
        rf"(?:{_WE}(?:'ll| will| (?:need|have) to| should| must)|^(?-i:[A-Z]\w+) (?:will|needs to)|^need to) "
        rf".{{0,400}}(?:{_DUE}|{_DAY})",
    ),
    DECISION: _any_of(
        *_DECIDED,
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
    PREFERENCE: _any_of(
        rf"{_WE}(?:'d| would| really| much| strongly| generally)* (?:prefer|rather|dislike|hate)\b",
        rf"{_WE} (?:really )?(?:don't |do not )?(?:like|love|always|never) {_IN_PASSING}",
        r"\bmy (?:preference|favou?rite)\b|^i want .*, not\b",
        rf"^{_LEAD}(?:(?:always|never) {_BARE_VERB}|prefer|don't ever)\b",
        rf"^{_LEAD}(?:don't|do not) (?:use|.* without asking)\b",
        rf"^{_LEAD}(?:don't|do not) (?:add|put|write|commit|include) (?!(?:the|an?|this|that|it|any\w+)\b)"
        r"(?!.{0,400}\b(?:yet|now|here)\b)",
        r", (?:don't|do not|never) use\b",
    ),
    FACT: _any_of(
        rf"^{_LEAD}(?:remember|note|keep in mind|fyi|for the record|heads[ -]up|for future reference)"
        r"(?: that|[:,])|^for future reference\b",
        r"^fyi\b|\bmy name is\b|\b(?:root cause|deadline) (?:is|was)\b|\bturn(?:s|ed) out\b",
        r"^(?:our|my) (?:[\w-]+ ){1,4}(?:is|are|lives?|runs?) (?:in|on|at|under|called|named|due)\b",
        r"^i(?:'m| am) (?:allergic|based|an? \w+)\b",
    ),
}
# Rules that only their grammar marks. Review comments share it, so they count only in short turns.
_RULE = _any_of(
    # An order for every time.
    rf"(?:{_CLAUSE}|\b(?:but|you should|make sure (?:to|you)|remember to) )(?:always|never) {_BARE_VERB} \S",
    rf"{_CLAUSE}(?:don't|do not|please not|pls not) (?!worry|know|think|have|need|want|care|forget)"
    rf"{_BARE_VERB} {_GENERIC}",
    rf"{_CLAUSE}(?:stop \w+ing|avoid(?: \w+ing)?+) {_GENERIC}",
    rf"^{_LEAD}(?:when(?:ever)?|(?:every|each|any) ?time|before|after) (?:you|we) (?!get|have)\w+ "
    r"(?:an?|any|new)\b"
    rf"[^,]{{0,80}}, (?:also |always |please )*(?!you\b){_BARE_VERB} \S",
    rf"{_CLAUSE}(?:in general|as a rule|in (?:the )?future),? (?:please )?(?!could|would){_BARE_VERB} \S"
    r"|, always\W*$",
    rf"{_CLAUSE}(?:(?:our|the) (?:convention|policy|rule) is|by convention)\b|\bnowhere else\b",
    rf"^{_LEAD}i want (?:all|every) .{{1,60}} to \w|\bwe (?:can't|cannot|may not) use {_GENERIC}",
    rf"^{_LEAD}(?:no|we) .{{0,80}}\bin (?:this|our) (?:repo\w*|project|codebase)\b",
    # A norm for a whole kind of thing.
    rf"{_CLAUSE}(?:all|every|each|any) (?!(?:of|that|time|you|i|we)\b)(?:\S+ ){{1,10}}"
    rf"(?:(?:should|must) {_NORM}|needs?|ha(?:s|ve) to)\b",
    rf"{_CLAUSE}(?!the\b|th[eo]se\b|my\b|your\b)(?:[\w-]+ ){{0,2}}\w{{2,}}[^su\W]s should(?:n't)? {_NORM}",
    r"\b(?:should|must) (?:always|stay|remain)\b"
    rf"|^{_LEAD}(?:the|we|you) .*\bmust(?: not|n't) (?!have|be|exist)",
    r"\bbelongs? (?:in|to|under)\b.{0,80}\bnot\b"
    r"|\b(?:should (?:be|stay|remain)|is|are) (?:\w+ ){0,2}source of truth for\b",
    r"\bdefault should be\b|\bshould (?:be (?:the )?default|default to)\b|\bshould .{0,80}\bby default\b",
    r"\b(?:is|are) always (?:stored|kept|written|named|given) (?:as|in|with)\b",
    # How the team works, or what it does without.
    rf"(?:{_CLAUSE}|\bfor \S+ )we (?:only |don't |do not )?"
    rf"(?:use|support|target|follow|deploy (?:with|to|on)) {_GENERIC}",
    rf"\b(?:i|we) (?:don't|do not) want (?:any )?{_GENERIC}.{{0,80}} in (?:the|our|this) ",
    r"\b(?:don't|do not|no) (?:need|care)(?: \w+){0,2} backwards?[ -]compat",
)
_UNSETTLED = _any_of(
    r"\?[\s\"')!]*$|^(?:if|unless|suppose|imagine|what if|should|shall|maybe|perhaps)\b",
    r"\b(?:maybe|perhaps|might|not sure|whether|haven't (?:yet )?decided|not decided|for example)\b",
    r"^as (?:you|we) |\b(?:according to|from|in) (?:my |your |the )?(?:memory|memex)\b",
    r"\byou (?:decided|chose)\b|\b(?:let's say|in theory|wondering)\b",
)
# It holds for the step in hand, or points at something that only its conversation names.
_UNCLEAR = _any_of(
    r"\b(?:for now|for the moment|temporar\w+|this time|right now)\b|:$",
    r"\b(?:option|approach|alternative|variant|solution) (?:[a-e]|\d+|one|two)\b",
    rf"^{_LEAD}let's (?!drop|ditch|scrap|replace|switch|move)\w+ (?:it|them|th(?:is|at)(?= too|\W*$)|to)\b",
)
# Its words are a rule's, but it reports another's, or only says what to do or look at next.
_NOT_MEANT_TO_LAST = _any_of(
    rf"^{_LEAD}(?:can|could|would|should|do|does|did|is|are|why|how) (?:you|we|i|it|there|do)\b",
    r"\b(?<!\bi )(?<!\bwe )(?<!'t )(?:says?|said|thinks|suggest(?:s|ed)|recommends?|claims?|complains?|warns?"
    r"|told me|wants us)\b(?! Quoted)",
    rf"^{_LEAD}(?:check|verify|test|confirm|assert|see|(?:add|write) an? (?:\w+ )?test) (?:that|if|why)\b",
    r"\b(?:by (?:mistake|accident)|accidentally|used to|whatever|today|for this (?:one|pr|task|test|run))\b",
    r"^[^,]*\byet\b|\buntil (?:i|we)\b|\bfor this\W*$|\bin this (?:pr|branch|commit)\b|\bthe wrong\b",
    # A symptom, whatever norm stands beside it.
    r"\b(?:i|we)(?: always| still| don't| no longer)* (?:get|see|run into)\b|\balways (?:get|see)\b"
    r"|\bkeeps \w+ing\b",
    r"\bshould\b.{0,400}(?:\bbut (?!(?:not|only|also)\b)|, (?:it|they) (?:are|is|\w+s)\b)"
    r"|\bshould be (?:in|on|at) ",
    r"\b(?:using|keeping) too (?:much|many)\b|\bkeep an eye\b|\band now\b|\b(?:is|are) still\b",
    r"\b(?:i|we) (?:never|already|had|just) (?:ran|had|did|made|an?|\w+[^e\W]ed)\b|\bi had\b"
    r"|^i'm a (?:bit|little)\b",
    r"\bhere\W*$|\bline \d|\b(?:first|second|third|last|other|former|latter) (?:one|option|approach)\b",
    r"\b(?:like|prefer) (?:the|this|that) (?:\w+ ){0,2}(?:one|better|more|idea|plan|approach|version|look)\b",
    r"\b(?:prefer|rather|decided|agreed)(?: to)? (?:wait|look|see|try|check|start)\b",
    r"\blet's (?:just )?(?:switch|move|go) (?:back |over )?to (?:\S+ ){0,2}(?:main|master|branch|next)\b",
    r"\blet's keep \w+ing\b|\b(?:remember|forget) to (?:push|commit|pull|save)\W*$",
    rf"^{_LEAD}(?:just )?use (?:an?|the) .*\b(?:instead of|rather than) (?:the|this|that)\b",
)
# Routine work. What is said about it is not kept, unless `_PERMANENT` matches too.
_CHORE = _any_of(
    r"\b(?:let's|don't|do not|stop|avoid|should|i|we) (?:just )?(?:(?:re)?(?:run|start)\w*|push\w*|touch\w*"
    r"|check|see|look|fail|pass|wait|understand|remember|waste|guess\w*|mak\w+ changes|be green)\b",
    r"\b(?:the|my) (?:\w+ )?(?:file|variable|function|script|stash|branch|screenshot|result)(?! \w+s\b)\b",
    r"\b(?:me|your|if you can|first\W*$|yesterday)\b|^wait\b|\b(?:have|need) to find\b",
    r"\b(?:in|on|by|with|for|from) this (?!repo|project|codebase|app|team)\w",
    r"\b(?:debug (?:log|print|output)\w*|log line|it works|you (?:wrote|made|added)|again\W*$)",
)
_PERMANENT = _any_of(
    r"\b(?:always|never|ever|whenever|unless|without asking|from now on|going forward|decided|agreed|prefer"
    r"|on purpose|explicitly|deliberately)\b|\bonly the\b",
    _STANDING,
)
# A pronoun that stands for a thing, as opposed to the "that" of "make sure that" or "this repo".
_PRONOUN = re.compile(
    r"(?i)\b(?:it|they|them|the (?:first|second|third|last|other) (?:part|point))\b"
    r"|\b(?:this|that|these|those)(?=\W*$|[,.;!]|'s\b(?! why)"
    r"| (?:is|are|was|should\w*|must|will|would|can|does\w*|has|needs?|to|in|into|as|for|with|on|too|and|but"
    r"|instead|again|from|so|because|since|one|way|everywhere)\b)"
)
_PROPOSAL = re.compile(r"(?i)\b(?:let's|we should) \w+")
_OPENING = re.compile(rf"(?i)^{_LEAD}")
_CLAUSE_END = re.compile(r"[,;] (?!(?:so|and|or|but|because|since|which|that's|then|not)\b)")
_SUBORDINATE = re.compile(r"(?i)\b(?:if|when\w*|unless|until|once|while|before|after|for|in)\b")
_REQUEST = _any_of(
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
# With these before it and nothing else, a pronoun has nothing in its sentence to stand for.
_NAMES_NOTHING = _NO_SUBSTANCE | word_set(
    """
    think yeah hmm actually please also just want need must make sure change remove rename move store add put
    set drop completely rather don't we'll we're i'd shouldn't
    """
)
# As in "We chose Redis, can you wire it in?"
_ASKING_TAIL = re.compile(r"(?i)[,;:—–-] *(?:so |and )?(?:can|could|would|will) you\b[^?\n]{0,400}+\?")
# Matches up to a missing apostrophe. "Lets" and "were" are words too, so only at a clause's start.
_UNTYPED_APOSTROPHE = re.compile(
    r"(?i)\b(?:don(?=t\b)|won(?=t\b)|we(?=ve\b))"
    r"|(?:^|(?<=[,;] )|(?<=\bok )|(?<=\bso )|(?<=okay )|(?<=yeah )|(?<=then )|(?<=actually ))"
    r"(?:let(?=s\b)|we(?=re \w+ing\b))"
)
# As in "Drop it, switch to RQ", which needs the sentence before.
_POINTS_BACK = re.compile(rf"(?i){_LEAD}(?:let's )?(?:drop|ditch|scrap|replace|switch|move) (?:it|them)\b")
_OF_THE_GROUP = _any_of(r"\b(?:we|our|let's|team|decision|decided|agreed)\b")
_OF_ONE_PERSON = _any_of(r"\b(?:i|me|my|mine|you|your)\b")
_FOR_GOOD = _any_of(r"\b(?:always|never|from now on|going forward|from here on)\b")
MAX_STATEMENT_LENGTH = 400
MAX_STATEMENTS_PER_TURN = 12
# A bare fact has no words that mark it as meant to last, so it counts only in a turn that says little else.
MAX_TURN_LENGTH_FOR_FACTS = 200
MAX_TURN_LENGTH_FOR_RULES = 400


class Takeaway(NamedTuple):
    """A statement worth keeping, with its category."""

    category: str
    statement: str


def takeaways(text: str, speaker: str, at: int) -> list[Takeaway]:
    """Return a turn's lasting statements. An agent makes none: it narrates, and echoes what it is told."""
    if is_agent(speaker):
        return []
    typed = typed_part(text)
    found = [*_labelled(typed), *_unlabelled(_LABELLED.sub("", typed), at, turn_length=len(text))]
    kept = [
        takeaway
        for takeaway in found
        if len(takeaway.statement) <= MAX_STATEMENT_LENGTH and _has_substance(takeaway.statement)
    ]
    return list(dict.fromkeys(kept))[:MAX_STATEMENTS_PER_TURN]


def is_shared(takeaway: Takeaway) -> bool:
    """True if a statement from a chat between people may be kept, though the user may not have made it.

    It must be no rule for how to work, and must not speak of an "I", who would be taken for the user.
    """
    sentence = _plain(takeaway.statement)
    is_an_order = takeaway.category == DECISION and not _OF_THE_GROUP.search(sentence)
    is_a_rule = takeaway.category == PREFERENCE or _RULE.search(sentence) or _FOR_GOOD.search(sentence)
    return not (is_an_order or is_a_rule or _OF_ONE_PERSON.search(sentence))


def category_of(statement: str) -> str:
    """Return the category of a statement that someone asked to have remembered."""
    text = statement[:MAX_STATEMENT_LENGTH]
    categories = [takeaway.category for takeaway in _labelled(text)]
    categories += [_cued_category(_plain(sentence)) for sentence in _sentences(text)]
    return next(filter(None, categories), FACT)


def _with_apostrophes(sentence: str) -> str:
    """Restore the apostrophes that were left out in typing, as in "dont"."""
    return _UNTYPED_APOSTROPHE.sub(lambda match: f"{match[0]}'", sentence.replace("’", "'"))


def without_asking_tails(text: str) -> str:
    """Cut "can you ...?" off the statements that it follows, which would otherwise read as questions."""
    return _ASKING_TAIL.sub(".", text)


def _sentences(text: str) -> list[str]:
    return sentences(without_asking_tails(text))


def _labelled(text: str) -> Iterator[Takeaway]:
    """Yield the statements that have a label, such as "Decision:" or "TODO:"."""
    for match in _LABELLED.finditer(text):
        category = next(name for name in STATEMENTS if match[name])
        if not match["rest"].endswith("?"):
            label = {TASK: "To do", FACT: "Root cause"}.get(category, category.title())
            yield Takeaway(category, f"{label}: {match['rest'].strip()}")


def _unlabelled(text: str, at: int, turn_length: int) -> Iterator[Takeaway]:
    """Yield the statements that only their wording marks as worth keeping."""
    for before, whole in pairwise(["", *_sentences(text)]):
        if len(whole) > MAX_STATEMENT_LENGTH or _is_unsettled(_plain(whole)):
            continue
        points_back = _POINTS_BACK.match(_plain(whole))
        sentence = whole if points_back else _without_unclear_opening(whole)
        plain = _plain(sentence)
        category = _cued_category(plain)
        if category in ("", TASK) and turn_length <= MAX_TURN_LENGTH_FOR_RULES and _RULE.search(plain):
            category = PREFERENCE
        if not category and turn_length <= MAX_TURN_LENGTH_FOR_FACTS and _states_a_relation(whole, at):
            category, sentence = FACT, whole
        if not category or not _is_lasting(plain, category):
            continue
        if not points_back:
            yield Takeaway(category, sentence)
        elif before:
            yield Takeaway(category, f"{before} {sentence}")


def _is_lasting(sentence: str, category: str) -> bool:
    """True unless the sentence is about a passing chore, or reports someone else's view."""
    is_chore = category != TASK and _CHORE.search(sentence) and not _PERMANENT.search(sentence)
    return not (is_chore or _NOT_MEANT_TO_LAST.search(sentence))


def _plain(sentence: str) -> str:
    """Return the sentence as the patterns expect it: with apostrophes, and without quotations."""
    return without_quotations(_with_apostrophes(sentence))


def _is_unsettled(sentence: str) -> bool:
    return bool(_UNSETTLED.search(sentence) or _UNCLEAR.search(sentence))


def _cued_category(sentence: str) -> str:
    """Return the category that a sentence's wording shows, or "" if it shows none."""
    if _is_unsettled(sentence):
        return ""
    return next((name for name, pattern in _CUES.items() if pattern.search(sentence)), "")


def _without_unclear_opening(sentence: str) -> str:
    """Return a sentence from its first clause that needs no earlier sentence, or "" if it has none."""
    while _opens_with_a_pronoun(_plain(sentence)):
        end = _CLAUSE_END.search(sentence, len(_OPENING.findall(sentence)[0]))
        # Without its condition, the rest would say more than was meant.
        if not end or _SUBORDINATE.search(sentence, 0, end.start()):
            return ""
        sentence = sentence[end.end() :]
    return sentence


def _opens_with_a_pronoun(sentence: str) -> bool:
    """True if the sentence has a pronoun before anything that it could stand for."""
    pronoun = _PRONOUN.search(sentence)
    if not pronoun:
        return False
    before = _PROPOSAL.sub("", sentence[: pronoun.start()])
    return all(word.text in _NAMES_NOTHING for word in words(before))


def _states_a_relation(sentence: str, at: int) -> bool:
    """Return whether a sentence says nothing but how named things stand to each other."""
    if _REQUEST.search(sentence) or _NOT_A_BARE_FACT.search(sentence):
        return False
    found = parser.read_statements(sentence, at)
    return bool(found.assertions) and not found.uncovered


def _has_substance(sentence: str) -> bool:
    """False for a sentence such as "Let's go with that", which needs its conversation."""
    return any(word.text not in _NO_SUBSTANCE and word.text != "redacted" for word in words(sentence))
