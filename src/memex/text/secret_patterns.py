"""What a credential looks like, and where one stands in commands, URLs and files.

Each place's `secret` group is the value. Every repetition is bounded or anchored, so time is linear.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from memex.text.patterns import Lazy
from memex.text.words import EVERYDAY_WORDS, STOP_WORDS, word_set

MIN_CREDENTIAL_LENGTH = 6
MIN_KEY_LENGTH = 12
MIN_RANDOM_LENGTH = 24
MAX_JUDGED_LENGTH = 100

_PLACEHOLDER = Lazy(
    r"\[REDACTED\]?.*|\$(?:[A-Z_][A-Z\d_]*\b|[a-z_]+$|\d$|[{(]|env:).*|(?:~|\.{1,2})?(?:/[a-z_.-]+){2,}|[#]?\{\{.*"
    r"|#?\{[\w.()\[\]]*\}|<.*>|%\(?\w+[%)]s?|%[sdvq].*|\{\w*[}!:].*|[\W_]+|[xX]{3,}|.{0,12}(?:\.{3}|…|\*{3,}|x{5,})"
    r"|(?i:none|null|nil|true|false|yes|no|undefined|str|string|int|bool|boolean|bytes|text|any|number"
    r"|(?:your|insert|replace|enter)[_ -].*|.*[_-]here)"
)
_EXPRESSION = Lazy(
    r"[&*!(]*(?:self\.\w+|[a-z_][\w.]*[(\[{].*|[A-Z][A-Za-z_.]*(?:[\[{<]|\((?:\)|[\"']|[a-z_]+[,.()]|$)).*"
    r"|[A-Za-z_]+\d{0,2}(?:(?:\??\.|::|->)[A-Za-z_]+\d{0,3})+(?:[(\[!].*)?)|[\[{(].*"
)
# Keeps the time of a pattern bounded.
_IS_SHORT = rf"(?=.{{1,{MAX_JUDGED_LENGTH}}}\Z)"
_TERM_OF_ART = (
    r"(?:sha|md|base|utf|aes|rsa|[hrep]s|ed|oauth|argon|pbkdf|pkcs|x|u?int|float|ipv|v|tls|ssl|http|rfc|iso|win"
    r"|python|py|node|go|java|php|psycopg|sqlite|boto|urllib|arm|amd|secp|curve|chacha|poly|blake|fido|wpa|cp"
    r"|auth|ec|s|k|i|log|bcrypt|gpt|latin|crc|web|b)[_-]?\d{1,5}(?:id|[a-z]\d?|(?:\.\d{1,3})+)?"
)
# Letters and digits, yet no credential: a term, amount, ticket, time, place, file, address or commit.
_ORDINARY = Lazy(
    rf"{_IS_SHORT}(?:"
    rf"(?i:(?:[a-z]+[_-])*{_TERM_OF_ART}(?:[_-](?:[a-z]+|{_TERM_OF_ART}))*|1password"
    r"|[~<>+-]?[\d.,:/x-]+-?(?:[a-z]{1,3}|(?:bit|byte|char|character|digit|day|hour|minute|second|word)s?)?)"
    r"|[A-Z]+-\d+|\d{4}-\d\d-\d\d.*|(?:\w+://|[~.]*/|--?[a-z]|[A-Z]:\\).*|[\w./@-]+\.[a-z]{1,5}(?:[:#][\dL:-]+)?"
    r"|[\w.]*[A-Za-z]\d{0,3}[(\[].*|[a-z]+\d{0,3}(?:[_./][a-z]+\d{0,3})+|[A-Z]+\d{0,3}(?:_[A-Z\d]+)+"
    r"|[0-9a-f]{7,12}|#[0-9a-fA-F]+|[\w/@.-]+[@:=-]v?\d+(?:\.\d+)+.*|[a-z][\w.-]*:\d+|.*\\[nrtxu].*|.*%[\d.]*[sdvfq]\b.*)"
)
_TERM_IN_A_NAME = Lazy(
    r"(?:OAuth|S[Hh][Aa]|[Bb]ase|U[Tt][Ff]|I[Pp]v|Ed|[Ii]nt|Float|Argon|AES|M[Dd]|PKCS|HTTP|[VXS])\d+(?![a-z\d])"
)
_CAMEL_CASE = Lazy(r"[a-z]*(?:[A-Z][a-z]{2,})*[A-Z]{0,5}")
# Code and markup: attributes, paths, links, arithmetic and escapes.
_CODE = Lazy(
    rf"{_IS_SHORT}(?:"
    r"\.?[A-Za-z_]+\d{0,3}(?:\.[A-Za-z_]+(?:\d+[A-Za-z_]*|\d+v\d+)?)+|\.\w+|.*\.[a-z]{2,4}[/#].*|[\w.-]+(?:/[\w.()-]*){2,}|[a-z]{2}/[0-9a-f]+/?"
    r"|\w+[*~]\d(?:\W.*)?|\d\*.*|.*%[0-9A-F]{2}.*|[A-Za-z]+@\d{1,2}|\d{1,4}-[^\W\d]+|\d+/.*"
    r"|rfc\d+#.*|(?:[Tt]est[A-Z_]\w*|\w+_[A-Z][a-z]+[A-Z]\w*)(?:/.*)?)"
)
_INNER_SYMBOL = Lazy(r"^[A-Za-z]+[@$]+[A-Za-z]+[!?]*$|[A-Za-z][!#%^&][A-Z][a-z]+[!?]")
_SYLLABLES = Lazy(r"[A-Z]?[a-z]{4,}|[A-Z][a-z]{2,}")
_HEX = Lazy(r"(?:0x)?[0-9a-f]{16,}|[0-9A-F]{16,}|(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")
_KEY_CHARACTERS = Lazy(r"[A-Za-z0-9+/_.~|:-]+={0,2}")
_WORD_LIKE = Lazy(r"[A-Z]?[a-z]{3,}|[A-Z]{4,}(?![a-z])|(?<![A-Za-z0-9])[0-9a-f]{4,}(?![A-Za-z0-9])|\d{4,}")
_CHECKSUM_PREFIXES = ("sha1-", "sha256-", "sha384-", "sha512-")
# Words that describe a password, as in "the password is wrong".
_PASSWORD_DESCRIPTIONS = word_set(
    """
    wrong right bad short same similar equal clear obvious useless legit current exact active
    correct incorrect invalid valid empty blank weak strong secure insecure safe unsafe secret private public
    optional mandatory necessary unknown known sent shown hidden given taken written forgotten lost stolen
    kept reset null fine okay ok ready present absent visible plain plaintext random unique sensitive
    default stale broken gone elsewhere below attached identical simple complex temporary sure thanks yes
    done skip later nope cancel continue none
    """
)


def is_placeholder(value: str) -> bool:
    """True for what stands in for a secret: a variable, a template, a path, a type or a mask."""
    return not value or bool(_PLACEHOLDER.re.fullmatch(value))


def is_expression(value: str) -> bool:
    """True for code that yields a value: a call, an index, an attribute or a literal collection."""
    return bool(_EXPRESSION.re.fullmatch(value))


def is_plain_word(word: str) -> bool:
    """True for a word that is likelier to be part of a sentence than to be a password."""
    word = word.lower().rpartition("-")[2]
    return (
        word in STOP_WORDS
        or word in EVERYDAY_WORDS
        or word in _PASSWORD_DESCRIPTIONS
        or word.endswith(("ed", "ing", "ly", "able", "ible", "n't"))
    )


def is_credential(word: str) -> bool:
    """True for a word that mixes letters with digits or symbols as a password does, and is nothing else."""
    if len(word) < MIN_CREDENTIAL_LENGTH or not any(map(str.isalpha, word)):
        return False
    if not (any(map(str.isdigit, word)) or _INNER_SYMBOL.re.search(word)):
        return False
    if word.isalnum() and _CAMEL_CASE.re.fullmatch(_TERM_IN_A_NAME.re.sub("Term", word)):
        return False
    word = word[:MAX_JUDGED_LENGTH]
    return not (is_placeholder(word) or _ORDINARY.re.fullmatch(word) or _CODE.re.fullmatch(word))


def is_hexadecimal(word: str) -> bool:
    """True for a long hexadecimal number or a UUID. Only its label tells a key from a hash or an id."""
    return bool(_HEX.re.fullmatch(word))


def is_key(word: str) -> bool:
    """True for a word that looks machine-generated: its letters, digits and capitals keep alternating."""
    if len(word) < MIN_KEY_LENGTH or not _KEY_CHARACTERS.re.fullmatch(word):
        return False
    if len(word) >= MIN_RANDOM_LENGTH and "/" not in word and is_random(word):
        return True
    kinds = [character.isdigit() + 2 * character.isupper() for character in word if character.isalnum()]
    changes = sum(kind != following and (kind, following) != (2, 0) for kind, following in pairwise(kinds))
    is_worded = not word.islower() and sum(map(len, _SYLLABLES.re.findall(word))) > 0.6 * len(kinds)
    return changes >= max(3, len(kinds) / 5) and not is_worded and is_credential(word)


def is_random(token: str) -> bool:
    """True for mixed case and digits, varied, and not made of words. Hashes and UUIDs have one case."""
    if token.startswith(_CHECKSUM_PREFIXES) or token in (token.lower(), token.upper()):
        return False
    letters = "".join(filter(str.isalnum, token))
    if (letters.isalpha() and len(letters) < 32) or len(letters) < 0.83 * len(token.rstrip("=")):
        return False
    if sum(map(len, _WORD_LIKE.re.findall(token))) > 0.62 * len(letters):
        return False
    entropy = -sum(n / len(letters) * math.log2(n / len(letters)) for n in Counter(letters).values())
    return entropy >= 3.9


Span = tuple[int, int]

VALUE = (
    r"""(?P<secret>\\"[^"\n]{1,1000}?\\"|"(?:[^"\\\n]|\\.){1,1000}"|'[^'\n]{1,1000}'|`[^`\n]{1,200}`"""
    r"""|[“„‘«「][^\n“”’»」]{1,200}[“”’»」]"""
    r"""|[^\s"'`](?:\\ |(?!&\w{1,30}=|;\w[\w ]{0,30}=)[^\s"'`，。、]|(?<=\w)'(?=\w)){0,999})"""
)
_OPENING_QUOTES = "\"'`“„‘«「"
_NAME = r"(?:pass(?:word|wd|phrase)?|pwd|secret|token|credentials?|[_.-]key|apikey)"
# The rest of a command, which a backslash may carry on to the next line.
_ARGUMENTS = r"(?:[^\n]|(?<=\\)\n){0,500}?"
_CALLS = "connect|login|auth|client|pdo|sign|verify|crypt|hmac|cipher|bind|ftp|smtp|wifi"
# Flags that take a password, however plain it looks.
_PASSWORD_FLAGS = {
    "redis-cli|valkey-cli": "-a ",
    "mongo|mongosh|mongodump|mongorestore|mongoexport|mongoimport|cqlsh|cypher-shell|sshpass": "-p ?",
    "sqlcmd|bcp|zip|unzip|mosquitto_pub|mosquitto_sub|ipmitool": "-P ",
    "7z|7za|rar|unrar": "-h?p",
    "ldapsearch|ldapadd|ldapmodify|ldapwhoami|add-generic-password": "-w ",
    "docker login|podman login|az login|registry login|oc login|cf login": "-p ?",
    "unlock-keychain|create-keychain": "-p ",
    "openssl enc": "-[kK] ",
    "ssh-keygen": "-[NP] ",
    "snmpwalk|snmpget": "-[cAX] ",
    "gh secret set": "(?:-b|--body)[ =]",
}
# Commands whose last argument is a password.
_PASSWORD_ARGUMENTS = {
    "htpasswd": r"htpasswd -[a-z]{0,4}(?-i:b)[a-z]{0,4} \S{1,200} \S{1,100}",
    "rabbitmqctl": r"rabbitmqctl (?:add_user|change_password) \S{1,100}",
    "net user": r"net user \S{1,100}(?! /)",
    "wpa_passphrase": r"wpa_passphrase \S{1,100}",
    "mc alias": r"mc alias set \S{1,100} \S{1,200} \S{1,100}",
    "securestring": r"ConvertTo-SecureString(?: -String)?(?! -)",
}


class Places:
    """Patterns for where a secret stands, each paired with substrings of which a match contains one.

    Most texts contain none of them, so most patterns are never compiled.
    """

    def __init__(self, *places: tuple[str | tuple[str, ...], str]) -> None:
        self._patterns = [
            (
                needs.split("|") if isinstance(needs, str) else needs,
                Lazy(source, re.IGNORECASE | re.MULTILINE),
            )
            for needs, source in places
        ]
        self._pieces = {piece for needs, _ in self._patterns for piece in needs}

    def values_in(self, text: str, lowered: str) -> Iterator[Span]:
        """Yield the span of each pattern's `secret` group. `lowered` is the text in lower case."""
        present = set(filter(lowered.__contains__, self._pieces))
        for needs, pattern in self._patterns if present else ():
            if not present.isdisjoint(needs):
                yield from filter(None, map(value_span, pattern.re.finditer(text)))


def value_span(match: re.Match[str]) -> Span | None:
    """Return the `secret` group without its quotes or closing punctuation, or None for a placeholder."""
    value, (start, end) = match["secret"], match.span("secret")
    if value.startswith('\\"') and len(value) > 4:
        start, end = start + 2, end - 2
    elif len(value) > 2 and value[0] in _OPENING_QUOTES and not value[-1].isalnum():
        start, end = start + 1, end - 1
    else:
        end = start + len(value.rstrip(",;.:)}"))
    if is_placeholder(value.rstrip(",;")) or is_placeholder(match.string[start:end]):
        return None
    return start, end


# Places where the value is a secret whatever it looks like.
SECRET_PLACES = Places(
    ("://", r"://[^\s/:]{0,200}:(?!\d{1,5}[/?#])(?P<secret>[^\s\"'<>]{1,200})@(?=[\w\[/(])"),
    (
        "authorization",
        r"authorization[\"']?\]?(?:[:,]| ?=) ?[\"']?(?:basic|bearer|token|digest) (?P<secret>[\w.~+/="
        r"|-]{4,})",
    ),
    (
        "curl|http |https ",
        rf"\b(?:curl\b{_ARGUMENTS}\s(?:-u ?|--(?:proxy-)?user[ =])|https? (?:-a"
        rf"|--auth) )[\"']?[^\s:]{{1,100}}:"
        r"(?P<secret>[^\s\"']{1,200})",
    ),
    ("mysql|mariadb", rf"\b(?:mysql\w{{0,8}}|mariadb[\w-]{{0,8}})\b{_ARGUMENTS}\s(?-i:-p){VALUE}"),
    (
        "</",
        rf"<(?:[\w:.-]{{0,30}}{_NAME}(?: [^<>\n]{{0,200}})?|(?:property|entry"
        rf"|param) \w{{1,9}}=\"[\w.-]{{0,80}}{_NAME}\")>"
        r"(?:<!\[CDATA\[)?(?P<secret>[^<\n]{1,200}?)(?:\]\]>)?</",
    ),
    ("password for", rf"\bset password for \S{{1,200}} = (?:password\()?{VALUE}"),
    # A connection string may quote a value in braces, where a template would name the password.
    (
        "password={|pwd={",
        r";(?:password|pwd)=\{(?![\w.]{0,40}(?:pass|pw|secret)|\d{1,2}\}|\{)(?P<secret>[^}\n]{1,200})\}",
    ),
    (";password=|;pwd=", r";(?:password|pwd)=(?P<secret>\w[^;\n\"'{}]{1,200});"),
    (" /p:", rf"\s/u:\S{{1,100}} (?:\S{{1,100}} ){{0,4}}?/p:{VALUE}"),
    ("wifi connect", rf"\bwifi connect [^\n]{{1,100}}? password {VALUE}"),
    (":-", rf"\$\{{\w{{0,60}}{_NAME}:-(?P<secret>[^}}\s]{{1,200}})\}}"),
    ("securestring", rf"\"SecureString\",\s{{0,40}}\"value\": ?{VALUE}"),
    ("://", r"://[\w.-]{1,200}/v\d/(?P<secret>[0-9a-f]{32})(?![\w/])"),
    ("identified ", rf"\bidentified (?:with \w{{1,40}} )?by (?=[\"']|\S{{1,100}};){VALUE}"),
    (
        "hooks.|webhook",
        r"(?:hooks\.slack\.com/\w{1,20}|discord(?:app)?\.com/api/webhooks|hooks\.zapier\.com/hooks"
        r"|webhook\.office\.com)/(?P<secret>[\w/@-]{16,})",
    ),
    ("sig=|signature=|key=", r"[?&](?:sig|signature|x-amz-signature|key)=(?P<secret>[\w%+/=-]{20,})"),
    *(
        (tools, rf"\b(?:{tools})\b(?!\.){_ARGUMENTS}\s(?-i:{flag})(?!-){VALUE}")
        for tools, flag in _PASSWORD_FLAGS.items()
    ),
    *((needs, rf"\b{command} {VALUE}") for needs, command in _PASSWORD_ARGUMENTS.items()),
    (" pass:", rf"\s-pass(?:in|out|word)? pass:{VALUE}"),
    (
        "smbclient|rpcclient",
        rf"client\b{_ARGUMENTS}\s-U ?[\"']?[^\s%]{{1,100}}%(?P<secret>[^\s\"']{{1,200}})",
    ),
    ("sqlplus|expdp|impdp", r"\b(?:sqlplus|expdp|impdp) (?:-\w )?\w{1,100}/(?P<secret>[^\s@]{1,200})"),
    (
        "-stdin|sudo -s|chpasswd|--with-token",
        rf"\b(?:echo(?: -n)?|printf(?: '?%s'?)?) {VALUE} ?\|"
        r"[^\n|]{0,200}?(?:-stdin|(?-i:sudo -S)|chpasswd|--with-token)",
    ),
    (" set ", rf"\b(?:config|configure|secrets) set \S{{0,200}}?{_NAME}[\"']? {VALUE}"),
    ("machine ", r"\bmachine \S{1,200}\s{1,20}login \S{1,100}\s{1,20}password (?P<secret>\S{1,200})"),
    ("@tcp(|@unix(", r"(?<=\w):(?P<secret>[^\s:]{1,200})@(?:tcp|unix)\("),
    ("jdbc:oracle", r"\bjdbc:oracle:\w{1,10}:\w{1,100}/(?P<secret>[^\s@]{1,200})@"),
    # A line of .pgpass.
    (
        ":543|:643|:*:",
        r"(?<![^\s\"'`])[\w.*-]{1,200}:(?:[56]43\d|\*):[\w*-]{1,64}:[\w.*@-]{1,64}:"
        r"(?P<secret>[^\s\"'`]{1,200})",
    ),
    ("cookie", r"\bcookie[\"']?: ?[\"']?(?P<secret>[\w.-]{1,100}=[^\n\"']{1,4000})"),
    ("curl", rf"\bcurl\b{_ARGUMENTS}\s(?:-b|--cookie) (?=[\"']?[\w.-]{{1,100}}=){VALUE}"),
    # A user's name and password as two arguments.
    (
        "auth|login(|credential",
        r"(?:auth|login|credentials?)(?: ?= ?)?\([\"'][^\"'\n]{1,100}[\"'], ?"
        r"(?P<secret>\"[^\"\n]{1,200}\"|'[^'\n]{1,200}')\)",
    ),
    # A value of several lines: a YAML block, or a long quotation.
    (
        (": |", ": >"),
        rf"^(?P<indent>[ \t]{{0,40}})[\w.-]{{0,60}}{_NAME}: [|>][+-]?\r?\n(?P=indent)[ \t]{{1,40}}"
        r"(?P<secret>\S[^\n]*(?:\n(?P=indent)[ \t][^\n]*)*)",
    ),
    ('="""|= """', rf'{_NAME} ?= ?"""(?P<secret>[^"]{{1,4000}})"""'),
    (
        tuple(f'{name}="' for name in ("password", "secret", "token", "key")),
        rf'(?-i:(?=[A-Z_])){_NAME}=(?P<secret>"(?=\w)[^"\n]{{1,1000}}\n[^"]{{1,4000}}")',
    ),
    # A password's hash, which can be cracked.
    (
        "$2a$|$2b$|$2y$|$1$|$5$|$6$|$y$|$apr1$|$argon2",
        r"(?P<secret>\$(?:2[aby]|[156y]|apr1|argon2\w{1,2})\$[\w./$=,+-]{20,200})",
    ),
)

# Places where a value is a secret if it looks like one.
LIKELY_PLACES = Places(
    ("@", r"://(?P<secret>[\w-]{16,200}):?@"),
    (
        "@",
        r"(?<![\w/:.-])[\w.-]{1,64}[:/](?P<secret>[^\s/:\"'%]{6,100})@(?!sha\d|v?\d{1,3}\.\d+\b"
        r"(?!\.\d+\.))[a-z\d]",
    ),
    ("auth", rf"(?<![a-z])auth(?:orization)?[\"']?(?:: ?|=| )(?:[\"']?[a-z-]{{1,20}} )?{VALUE}"),
    ("key=|code=", r"[?&](?:key|code)=(?P<secret>[\w%+/=-]{1,200})"),
    # A user's name, then the password.
    (
        "admin|root|user|log in|sign in|logged in|signed in|account",
        r"\b(?:admin\w{0,9}|root|user(?:name)?:? [\w.@-]{1,64}|account:? [\w.@-]{1,64}"
        r"|(?:log|sign)(?:ged|ed)? in\b[^\n]{0,60}? (?:with|as|using) [\w.@`-]{1,64})`?(?: ?/ ?|:| and "
        r"| with )"
        rf"{VALUE}",
    ),
    (
        "log in|sign in|logged in|signed in",
        rf"\b(?:log|sign)(?:ged|ed)? in\b[^\n]{{0,60}}? (?:with|using) {VALUE}",
    ),
    (
        "to log|to sign|to unlock",
        r"(?<![^\s/:])(?P<secret>[^\s/:]{6,100}) to (?:log ?in|log on|sign in|unlock)",
    ),
    # The flag after the one that names a user.
    (" -u|--user", rf"\s(?:-u|--user(?:name)?)[ =]?\S{{1,100}} (?:\S{{1,100}} ){{0,4}}?-[pw] ?{VALUE}"),
    (" p:| p=", rf"\bu[:=] ?\S{{1,100}} p[:=] ?{VALUE}"),
    # A later argument of a call that connects or signs.
    (
        ("',", '",', ", '", ', "'),
        rf"(?:{_CALLS})\w{{0,20}}(?:\.\w{{1,20}})?\([^()\n]{{1,200}}?, ?"
        r"[\"'](?=[^\s\"'./:]{0,100}\d)(?P<secret>[^\s\"']{6,200})[\"']",
    ),
    (
        " -p | /p | -w ",
        r"(?<!mkdir) (?:-[pw]|/p) [\"']?(?=[^\s/]{0,40}\d\d)(?![0-9a-f]{8,64}\b)"
        r"(?P<secret>[^\s/\"']{8,100})(?![^\s\"'])",
    ),
    ("@", rf"(?<=\w)@[\w-]{{1,64}}\.[a-z.]{{2,20}}`?(?: / | ?: ?| \| |, | and ){VALUE}"),
    (" -u ", r"\s-u [\w.@-]{1,64}[:,%](?P<secret>[^\s\"']{1,200})"),
    ("/p:", rf"\s/p:(?!\w{{1,60}}=){VALUE}"),
)
