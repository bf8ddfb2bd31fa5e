"""The words by which a remark tells of a change. All patterns are for text in lower case."""

from functools import lru_cache
from typing import NamedTuple

from memex.graph.rules.sentences import asserted_part, sentences
from memex.text.patterns import Lazy

_SWITCHED = (
    "changed|switched|moved|migrated|swapped|renamed|upgraded|downgraded|transferred|reassigned|converted"
)
_ADJUSTED = (
    "bumped|upped|raised|lowered|increased|decreased|reduced|extended|shortened|updated|set|cut|rescheduled"
    "|postponed|pushed|slipped|shifted|reverted|relocated|promoted|(?:went|gone|rolled) (?:back|up|down)"
)
NEW_VALUE = Lazy(
    rf"\b(?:{_SWITCHED}|{_ADJUSTED})\b(?P<what>[^,;]{{0,60}}?)(?: to | until |=)(?P<article>(?:the|an?) )?"
    r"|\b(?:changed|rescheduled|postponed)[,;:]|\b(?:changed|switched) (?=\w{1,20}s,)"
    r"|\b(?:(?:went|gone|put(?: \w{1,20}){1,3}) (?:up|down)[,;:]|(?:up|down) to (?=\d))"
    r"|\brewr(?:ote|itten)\b[^,;]{0,60}? in (?!an? |the )"
)
NEW_STATE = Lazy(
    r"(?<!for )(?<!right )(?<!ing )\bnow\b(?! \w{1,20}ing\b)"
    r"|\b(?:these days|nowadays|going forward|from here on|as of|starting (?:today|from)|instead"
    r"|no longer|any ?more|(?:took|taken|taking) over|quit|stopped|cancell?ed|called off"
    r"|since (?:yesterday|last)|(?:a|the|our|my) new)\b"
)
# Any verb will do, if a value of the old one's sort follows.
TO_A_VALUE = Lazy(r"\b\w{2,20}ed\b(?P<what>[^,;]{0,60}?) to (?P<article>(?:the|an?) )?")
ENDING = Lazy(r"\b(?:no longer|any ?more|quit|stopped)\b")
# These bear on the whole remark, whichever sentence they stand in.
_RETRACTION = Lazy(
    r"\b(?:(?:scratch|strike) that|change of plans?|i meant|never ?mind|(?:forget|ignore) what i said"
    r"|on second thoughts?)\b|^(?:actually\b|(?:correction|update|edit|new \w{1,20}):)"
)
GIVES_UP = Lazy(
    r"(?:\b(?:dropped|ditched|replaced|swapped|renamed|sold|closed|quit|abandoned|retired|uninstalled"
    r"|removed|cancell?ed|left|stop(?= \w{1,20}ing)|never ?mind"
    r"|(?:took|taken|taking) over(?: \w{1,20}){0,3} from"
    r"|unpinned|ripped out|got rid of|gave up(?: on)?|done with|instead of|gone off"
    r"|stopped(?: using| \w{1,20}ing (?:from|at|to|with))?"
    r"|no longer(?: (?:use|on|in|at|with))?"
    rf"|(?:{_SWITCHED})(?: \w{{1,20}}){{0,3}} (?:from|off(?: of)?))|, not"
    r"|(?:n't|\bnot)(?: (?:use|using|have|on|in|at|with))?(?=[^,;.]{1,60} any ?more\b))"
    r" (?:(?:the|my|our) )?"
)
# This one follows the value.
IS_GONE = Lazy(
    r" (?:(?:is|are) (?:out|gone|history)(?=$|[,;.!])"
    r"|(?:was|were|got|ha(?:s|ve) been) (?:replaced|dropped|removed|retired|sold|cancell?ed)\b)"
)
_NO_CHANGE = Lazy(
    r"\b(?:also|too(?! \w)|as well|another|used to|still|temporarily|almost|nearly|never(?! ?mind))\b"
    rf"|(?:n't|\bnot|\bnobody|'ll|'d|\b(?:will|would|should|could|might|may|must))(?: \w{{1,20}}){{0,2}}"
    rf" (?:{_SWITCHED}|{_ADJUSTED}|dropped|replaced|stop(?:ped)?|quit|sold|cancell?ed|removed|left|now"
    r"|joined|started|broken?|split|divorced|rewritten|(?:en|dis)abled|turned|unblocked)\b"
)


class Turn(NamedTuple):
    """A change that is `told` in other words than the `state` that it ends. It may capture a `place`.

    `sought` are the words by which to look it up, since a question about the state would not find it.
    """

    state: Lazy
    told: Lazy
    sought: str = ""


# Of a home, a job and a partner.
TURNS = (
    Turn(
        Lazy(r"\b(?:liv(?:e|es|ing)|resides?|based) in\b"),
        Lazy(
            r"\b(?:(?:relocated|emigrated|moved house) to|moved(?: back| over)? to (?P<place>(?:new )?\w+))"
        ),
        "moved relocated emigrated",
    ),
    Turn(
        Lazy(r"\b(?:work(?:s|ing)? (?:at|for)|employed (?:at|by))\b"),
        Lazy(
            r"\b(?:joined(?: \w{1,20}){1,3} as an? |(?:started|got) (?:a|my|his|her) new job\b"
            r"|started(?: working)? at (?!\d|(?:the|an?|noon|dawn|midnight)\b)"
            r"|(?:quit|lost|left) (?:my|his|her) job|(?:got|was) (?:laid off|fired))"
        ),
        "joined started job laid fired",
    ),
    Turn(
        Lazy(r"\b(?:dating|(?:married|engaged) to|girlfriend|boyfriend|wife|husband|partner)\b"),
        Lazy(r"\b(?:(?:broken?|split) up|(?:got )?divorced)\b(?! (?:the|an?|my|our)\b)"),
        "broke broken split divorced",
    ),
)

# Of a switch.
FLIPS = (
    Turn(
        Lazy(r"\b(?:enabled|(?<=is )on(?= in\b|\W*$))\b"),
        Lazy(r"\b(?:disabled|(?:turned|switched)(?: \w{1,20}){0,4} off)\b"),
    ),
    Turn(
        Lazy(r"\b(?:disabled|(?<=is )off(?= in\b|\W*$))\b"),
        Lazy(r"\b(?:(?:re-?)?enabled|(?:turned|switched)(?: \w{1,20}){0,4} on)\b"),
    ),
    Turn(Lazy(r"\bblocked\b"), Lazy(r"\bunblocked\b")),
)
_CUES = (NEW_VALUE, TO_A_VALUE, NEW_STATE, GIVES_UP, IS_GONE, *(turn.told for turn in (*TURNS, *FLIPS)))


def is_a_retraction(text: str) -> bool:
    return bool(_RETRACTION.re.search(text.lower()))


@lru_cache(maxsize=256)
def news_in(text: str) -> tuple[str, ...]:
    """Its sentences that tell of a change which has happened, in lower case."""
    text = text.lower().replace("’", "'")
    retracts = is_a_retraction(text)

    def tells(part: str) -> bool:
        return retracts or any(each.re.search(part) for each in _CUES)

    if not tells(text):
        return ()
    # The new value may lie ahead: "was moved to next Friday".
    asserted = (asserted_part(each.replace(" to next ", " to ")) for each in sentences(text))
    return tuple(each for each in asserted if each and tells(each) and not _NO_CHANGE.re.search(each))
