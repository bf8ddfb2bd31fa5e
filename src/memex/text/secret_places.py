"""Where credentials stand in commands, settings, code and prose. Each pattern's `secret` group is the value.

Every repetition is bounded or anchored, so time is linear.
"""

import re

from memex.text.patterns import Lazy
from memex.text.words import word_set

HARMLESS_KEYS = ("cache", "public", "primary", "foreign", "idempotency", "partition", "sort")
_NOT_SECRET = (
    "".join(f"(?<!{word}[ _-])" for word in (*HARMLESS_KEYS, "gpg")) + r"(?<!mon)(?<!tur)(?<!hot)(?<!pub)"
)
SECRET_NAME = (
    r"(?:pass(?:word|wd|phrase|code)|(?<![a-z ])pass|(?<![a-z])pwd|(?<=_)pw|secret|token|credentials?"
    r"|(?-i:[A-Z]_KEY)"
    r"|(?:api|access|account|auth|private|secret|signing|encryption|license|master)[_ -]?key)"
)
PART_OF_A_NAME = "pass|pw|secret|token|credential|key"
VALUE = (
    r"""(?P<secret>\\"[^"\n]{1,1000}?\\"|"(?:[^"\\\n]|\\.){1,1000}"|'[^'\n]{1,1000}'|`[^`\n]{1,200}`"""
    r"""|[^\s"'`](?:\\ |[^\s"'`]|(?<=\w)'(?=\w)){0,999})"""
)
# The rest of a command, which a backslash may carry on to the next line.
_ARGUMENTS = r"(?:[^\n]|(?<=\\)\n){0,500}?"
# A name that ends so is about a secret, and holds none.
_NOT_ABOUT_IT = "".join(
    f"(?<!_{word})"
    for word in word_set("name id arn ref url uri file path type model version header ttl expiry")
)
_PASSWORD_FLAGS = {
    "redis-cli|valkey-cli": "-a",
    "mongosh|mongodump|mongorestore": "-p",
    "sqlcmd": "-P",
    "ldapsearch|ldapadd|ldapmodify": "-w",
    "keytool|jarsigner": "-(?:store|key)pass",
    "gh secret set": "(?:-b|--body)",
}


class Places:
    """Patterns, each after the pieces of which a match holds one. Most texts hold none."""

    def __init__(self, *places: tuple[str | tuple[str, ...], str]) -> None:
        self._patterns = [
            (
                needs.split("|") if isinstance(needs, str) else needs,
                Lazy(source, re.IGNORECASE | re.MULTILINE),
            )
            for needs, source in places
        ]
        self._pieces = {piece for needs, _ in self._patterns for piece in needs}

    def possible_in(self, folded: str) -> list[re.Pattern[str]]:
        held = set(filter(folded.__contains__, self._pieces))
        return [pattern.re for needs, pattern in self._patterns if not held.isdisjoint(needs)] if held else []


# Places where the value is a secret whatever it looks like.
SECRET_PLACES = Places(
    ("://", r"://[^\s/:@]{0,200}:(?!\d{1,5}[/?#])(?P<secret>[^\s\"'<>]{1,200})@(?=[\w\[])"),
    (
        "authorization",
        r"authorization[\"']?[:=] ?[\"']?(?:basic|bearer|token|digest) (?P<secret>[\w.~+/=-]{4,})",
    ),
    ("bearer ", r"\bbearer (?=[\w.~+/=-]{0,40}\d)(?P<secret>[\w.~+/=-]{12,})"),
    ("--", rf"(?<!\S)--(?:[a-z]{{1,20}}-){{0,3}}{SECRET_NAME} (?![a-z]{{1,8}}\b(?![\d_-])|-){VALUE}"),
    (
        "curl",
        rf"\bcurl\b{_ARGUMENTS}\s(?:-u ?|--user[ =])[\"']?[^\s:]{{1,100}}:(?P<secret>[^\s\"']{{1,200}})",
    ),
    ("mysql|mariadb", rf"\b(?:mysql\w{{0,8}}|mariadb)\b{_ARGUMENTS}\s(?-i:-p)(?P<secret>\S{{1,200}})"),
    (
        "sshpass| login",
        rf"\b(?:sshpass|(?:docker|podman|az|helm registry) login\b[^\n]{{0,200}}?) -p ?{VALUE}",
    ),
    ("env ", rf"^ENV \w{{0,60}}{SECRET_NAME} {VALUE}"),
    ("</", rf"<\w{{0,30}}{SECRET_NAME}>(?P<secret>[^<\n]{{1,200}})</"),
    (
        "password '|identified by",
        r"\b(?:(?:with|login|encrypted|(?:user|role) \S{1,64}) password"
        r"|identified by) (?P<secret>'[^'\n]{1,200}')",
    ),
    (
        "hooks.slack|webhooks",
        r"(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/(?P<secret>[\w/-]{20,})",
    ),
    # Nothing but the word before it tells a hexadecimal key from a hash.
    (
        "key|token|secret|passw|credential",
        rf"{_NOT_SECRET}(?:key|token|secret|password|credential)s?(?![a-z])"
        r"(?: (?:for|of|to|in|on)(?: [\w.-]{1,30}){1,3}?)?(?: (?:is|was|to|now|value|here)){0,3}"
        r"[\s\"'`*:=>(,-]{1,8}(?P<secret>(?:0x)?[0-9a-f]{20,512})(?![\w-])",
    ),
    ("sig=|signature=|key=", r"[?&](?:sig|signature|x-amz-signature|key)=(?P<secret>[\w%+/=-]{20,})"),
    *(
        (tools, rf"\b(?:{tools})\b{_ARGUMENTS}\s(?-i:{flag}) {VALUE}")
        for tools, flag in _PASSWORD_FLAGS.items()
    ),
    ("htpasswd", rf"\bhtpasswd -[a-z]{{0,4}}(?-i:b)[a-z]{{0,4}} \S{{1,200}} \S{{1,100}} {VALUE}"),
    (" pass:", rf"\s-pass(?:in|out|word)? pass:{VALUE}"),
    ("requirepass|masterauth", rf"(?:^|--|set )(?:requirepass|masterauth) {VALUE}"),
    (
        "-stdin|sudo -s|chpasswd|--with-token",
        rf"\b(?:echo(?: -n)?|printf(?: '?%s'?)?) {VALUE} ?\|"
        r"[^\n|]{0,200}?(?:--password-stdin|(?-i:sudo -S)|chpasswd|--with-token)",
    ),
    (" set ", rf"\b(?:config|configure) set \S{{0,200}}?{SECRET_NAME} {VALUE}"),
    ("machine ", r"\bmachine \S{1,200}\s{1,20}login \S{1,100}\s{1,20}password (?P<secret>\S{1,200})"),
    ("@tcp(", r"(?<=\w):(?P<secret>[^\s:]{1,200})@tcp\("),
    ("jdbc:oracle", r"\bjdbc:oracle:\w{1,10}:\w{1,100}/(?P<secret>[^\s@]{1,200})@"),
    ("cookie", r"\bcookie[\"']?: ?[\"']?(?P<secret>[\w.-]{1,100}=[^\n\"']{1,4000})"),
    ("curl", rf"\bcurl\b{_ARGUMENTS}\s(?:-b|--cookie) (?=[\"']?[\w.-]{{1,100}}=){VALUE}"),
    ("auth", r"auth ?=? ?\([\"'][^\"'\n]{1,100}[\"'], ?(?P<secret>\"[^\"\n]{1,200}\"|'[^'\n]{1,200}')\)"),
    # A name and its value as two fields or attributes.
    (
        "value=|value\"|value'|value:",
        rf"{SECRET_NAME}[\"'],?\s{{1,40}}[\"']?value[\"']? ?[:=] ?"
        r"(?P<secret>\"[^\"\n]{1,1000}\"|'[^'\n]{1,1000}')",
    ),
    # A value of several lines: a YAML block, or a long quotation.
    (
        (": |", ": >"),
        rf"^(?P<indent>[ \t]{{0,40}})[\w.-]{{0,60}}{SECRET_NAME}: [|>][+-]?\r?\n(?P=indent)[ \t]{{1,40}}"
        r"(?P<secret>\S[^\n]*(?:\n(?P=indent)[ \t][^\n]*)*)",
    ),
    ('="""|= """', rf'{SECRET_NAME} ?= ?"""(?P<secret>[^"]{{1,4000}})"""'),
    (
        tuple(f'{name}="' for name in ("password", "secret", "token", "key")),
        rf'(?-i:(?=[A-Z])){SECRET_NAME}=(?P<secret>"(?=\w)[^"\n]{{1,1000}}\n[^"]{{1,4000}}")',
    ),
)

# Places where a value is a secret if it looks like one.
LIKELY_PLACES = Places(
    ("@", r"://(?P<secret>[\w-]{20,200})@"),
    ("auth", rf"(?<![a-z])auth(?:orization)?[\"']?(?:: ?|=)(?:[\"']?[a-z-]{{1,20}} )?{VALUE}"),
    ("key=", r"[?&]key=(?P<secret>[\w%+/=-]{1,200})"),
    ("vault login", rf"\bvault login {VALUE}"),
    # A longer name, or a plural: `TOKEN_READONLY=`.
    (
        PART_OF_A_NAME,
        rf"{SECRET_NAME}(?:s|(?:_[a-z\d]{{1,20}}){{1,3}}{_NOT_ABOUT_IT})[\"']?(?: ?= ?|: )\[?{VALUE}",
    ),
    # The next argument, cell or line.
    (
        PART_OF_A_NAME,
        rf"{SECRET_NAME}(?:[\"'], ?(?=[\"'])|\((?=[\"'])|\*{{0,2}} {{1,40}}\| {{1,40}}"
        rf"|(?:[\"']?:| is:?) ?\r?\n\s{{0,40}}(?=\S{{1,200}}(?<!:)\r?$)){VALUE}",
    ),
    # A sentence: "changed the password for the shop to ...".
    (
        "pass|pw|token|key",
        r"\b(?:pass(?:word|phrase|code)|pw|token|(?:api|access|secret|license) key)"
        r"(?:(?: (?:for|of|on|to)(?: [\w.'-]{1,30}){1,4}?)?(?: is| was|:)|'s|(?<!token) -"
        rf"|(?<!token)(?: (?:was )?(?:changed|reset|set))? to)?(?: now)? {VALUE}",
    ),
)
