"""English words that say little about what a text is about."""

import unicodedata

# For use in a regex's [class]. `\w` lacks the combining accents and vowel signs.
NAME_LETTERS = r"\w\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0e4e\u3099\u309a"


def composed(text: str) -> str:
    """Join each accent to its letter (NFC), as it is typed. macOS stores the two apart."""
    return unicodedata.normalize("NFC", text)


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


STOP_WORDS = word_set(
    """
    a about after again all also am an and any are aren't as at be because been before being both but by
    can can't could couldn't did didn't do does doesn't doing don't during each for from had has hasn't
    have haven't having he her here hers herself him himself his how i i'd i'll i'm i've if in into is isn't
    it its itself just me might more most much must my myself no nor not of on once only or other our ours
    own same shall she should shouldn't so some such than that the their theirs them themselves then there
    these they they're this those through to too until us very was wasn't we we'll we're we've were weren't
    what when where which while who whom whose why will with would wouldn't you you'll you're you've your
    yours
    """
)

# A pattern, in lower case, for phrases whose day, week, month or year depends on when they are said.
RELATIVE_PHRASE = (
    r"(?<![\w./`-])(?:(?:the day before )?yesterday|today|tonight|(?<!day after )tomorrow|last night"
    r"|this (?:morning|afternoon|evening)|(?<!the )(?:(?:last|this|next) (?:week|month|year)"
    r"|last (?:weekend|(?:mon|tues|wednes|thurs|fri|satur|sun)day))"
    r"|(?:\d{1,3}|a|one|two|three|four|five|six|seven|eight|nine|ten) (?:day|week|month|year)s? ago)"
    r"(?![\w(-])"
)

# They count for ranking, but sharing one with a query is no sign of being relevant.
EVERYDAY_WORDS = word_set(
    """
    able add ago already always another answer anything area around ask away back bad become begin believe
    best better between big bring call case cause change child come common company country course day
    different down early easy end enough even ever every everything example fact family far feel few find
    first follow found free friend full get give go going good got great group hand happen hard head hear help
    high hold home hour house idea important include increase keep kind know large last late later lead learn
    least leave less let level life like line little live long look lot love low made main make man many
    may maybe mean meet minute money month morning move name near need never new next nice night now number
    off often old one open out over part people person place play please point possible problem put question
    read real really reason result right run said say second see seem set several short show side since small
    something soon start state still stop sure take talk tell thank thing think three time today together
    tomorrow top try turn two type under up use want water way week well without woman word work world write
    year yes yesterday yet young
    """
)

# Any request to a coding agent may hold these.
_TASK_WORDS = word_set(
    """
    app bug build check class code command commit component connect continue create current decide decided
    decision delete done endpoint error explain fail failed failing fails failure file files fix fixed
    function go going hello implement install issue just let's lets list method ok okay page project remember
    remove repo review running service store test tests thanks things update used user uses using value
    works write
    """
)


def is_common(word: str) -> bool:
    """True for a word so common that it says nothing of a prompt's subject."""
    return word in EVERYDAY_WORDS or word in _TASK_WORDS
