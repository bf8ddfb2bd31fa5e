"""Tells the words that a person typed into a prompt from those that they pasted or quoted."""

import re

from memex.text.patterns import Lazy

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
