"""Finds secrets by the names that announce them, such as `password` or `API_KEY`.

A name gets a grade for how surely it holds a secret. Its value may be assigned to it, said of it, near it, or
in its column. Only a bounded stretch around each name is read, so time is linear.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from memex.text import secret_patterns
from memex.text.patterns import Lazy
from memex.text.secret_patterns import VALUE, Span, value_span
from memex.text.words import STOP_WORDS, word_set

# The grades of a name. The higher it is, the less the value has to look like a secret.
NONE, HINT, TOKEN, SECRET, PASSWORD = range(5)
MAX_NAME_LENGTH = 64

# Stems, so that inflections and compounds match.
_FOREIGN_PASSWORDS = word_set(
    """
    passwort kennwort wachtwoord lösenord losenord passord adgangskode kodeord salasana lykilorð contraseña
    contrasena contrasenya contrasinal senha palavra-passe hasło haslo hasła heslo geslo lozink jelszó jelszo
    jelszav parola parolă parool slaptažod şifre sifre fjalëkalim nenosiri парол лозинк κωδικ סיסמ گذرواژه
    پسورد पासवर्ड পাসওয়ার্ড கடவுச்சொல் პაროლ
    """
) | {
    "mot de passe",
    "kata sandi",
    "mật khẩu",
    "mat khau",
    "رمز عبور",
    "كلمة المرور",
    "كلمة السر",
    "كلمة مرور",
}
_FOREIGN_TOKENS = word_set(
    """
    schlüssel schluessel geheimnis zugangsdaten sleutel nyckel nøkkel nøgle clave chave chiave clé jeton
    segredo segreto klucz klíč anahtar kunci khóa ключ токен секрет κλειδ מפתח مفتاح
    """
)
_FOREIGN_KEYS_OR_PASSWORDS = ("clave", "zugangsdaten")
# These scripts put no space after a word, or join a particle to it.
_UNSPACED = {
    **dict.fromkeys(word_set("密码 密碼 口令 パスワード パスフレーズ 暗証番号 รหัสผ่าน"), PASSWORD),
    **dict.fromkeys(word_set("비밀번호 비번 암호 패스워드"), PASSWORD),
    **dict.fromkeys(word_set("密钥 密鑰 秘钥 金鑰 令牌 キー トークン シークレット 秘密鍵 토큰 키"), TOKEN),
}
_FIRST_UNSPACED = "\u3040"
_ENGLISH = (
    "pass pw pin psk secret token cred key auth salt pepper sid session cookie sig seed appid otp bearer "
    "mnemonic phrase code login licen mdp hmac jwt community"
)
_LABEL_STEMS = (*_ENGLISH.split(), *_FOREIGN_PASSWORDS, *_FOREIGN_TOKENS, *_UNSPACED)
_ASCII_LABEL_STEMS = tuple(filter(str.isascii, _LABEL_STEMS))

_PASSWORD_ENDINGS = ("password", "passwd", "passphrase", "passcode", "pwd", "pw", "pass")
_OTHER_PASSES = word_set(
    "bypass compass surpass overpass trespass encompass lowpass highpass getpass askpass"
)
_GRADES = {
    **dict.fromkeys(word_set("psk mnemonic mdp pincode rocommunity rwcommunity masterauth"), PASSWORD),
    **dict.fromkeys(word_set("secret credential credentials"), SECRET),
    **dict.fromkeys(word_set("token creds secrets passwords pin otp totp pepper bearer login logins"), TOKEN),
    **dict.fromkeys(word_set("authorization sessionid jsessionid phpsessid"), TOKEN),
    **dict.fromkeys(word_set("key keys tokens auth salt sid cookie sig signature seed appid hmac jwt"), HINT),
    **dict.fromkeys(word_set("session license licence"), HINT),
}
# Before "key" or "token", these make it a credential.
_CREDENTIAL_QUALIFIERS = word_set(
    """
    api access account auth private priv secret signing encryption encrypt crypto license licence master app
    application client consumer shared preshared admin service subscription bot refresh bearer oauth deploy
    webhook hmac jwt aes product activation recovery unseal root security wpa wifi personal
    """
)
_CODE_KINDS = word_set(
    """
    access recovery backup security verification auth unlock door alarm gate pin 2fa mfa one-time sms login
    entry
    """
)
_PHRASE_KINDS = word_set("pass seed recovery secret backup")
# Before a name, these make it a count, or a key that opens nothing.
_HARMLESS_QUALIFIERS = word_set(
    """
    cache public pub primary foreign idempotency partition sort gpg host row object routing lookup hot
    max min num total count next page continuation cancellation eos bos pad unk mask input output
    """
)
_SWITCHES = word_set("is use show hide require requires allow enable ask prompt no needs")
# After a name, these say which secret it is.
_VARIANTS = word_set(
    """
    base prod production dev development test staging live local value old new plain text data material b
    """
)
# After a name, these make it something about a secret, such as its id or length.
_METADATA_SUFFIXES = word_set(
    """
    name names id ids arn ref url uri file path dir type model version header ttl expiry expires length len
    size count limit usage policy field label prompt env var regex pattern error endpoint algorithm method
    seconds minutes days lifetime timeout
    """
)
_NAME_PART = Lazy(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")


class Label(NamedTuple):
    """The span of a name that may announce a secret, and its grade."""

    start: int
    end: int
    grade: int


def labels_in(text: str, lowered: str) -> Iterator[Label]:
    """Yield each name in `text` that may announce a secret. `lowered` has the same offsets."""
    for piece in _ASCII_LABEL_STEMS if text.isascii() else _LABEL_STEMS:
        start = lowered.find(piece)
        while start >= 0:
            end = start + len(piece)
            if piece in _UNSPACED:
                grade = grade_of(piece)
            else:
                start, end = _whole_name(text, start, end)
                before = lowered[max(start - 16, 0) : start]
                previous = before[:-1].rpartition(" ")[2].strip("\"'`*(") if before.endswith(" ") else ""
                grade = grade_of(text[start:end], previous.rpartition("\n")[2])
            if grade:
                yield Label(start, end, grade)
            start = lowered.find(piece, end)


def _whole_name(text: str, start: int, end: int) -> tuple[int, int]:
    """Extend a span to the whole name of which it is a part."""
    before = _name_length(text[max(start - MAX_NAME_LENGTH, 0) : start][::-1])
    return start - before, end + _name_length(text[end : end + MAX_NAME_LENGTH])


def _name_length(text: str) -> int:
    """Return how many of the first characters can be part of a name."""
    for length, character in enumerate(text):
        if not (character.isalnum() or character in "_.-") or character >= _FIRST_UNSPACED:
            return len(text[:length].rstrip(".-"))
    return len(text)


def words_of(name: str) -> list[str]:
    """Split a name in any convention into its lower-case words."""
    return [word.lower() for word in _NAME_PART.re.findall(name)]


@lru_cache(maxsize=4096)
def grade_of(name: str, previous: str = "") -> int:
    """Return how surely `name` holds a secret. `previous` is the word before it, as in "API key"."""
    if name == "PASS" and previous == "---":
        return NONE
    lowered = name.lower()
    if name in _UNSPACED:
        return _UNSPACED[name]
    if lowered in _FOREIGN_KEYS_OR_PASSWORDS:
        return SECRET
    if any(stem in lowered for stem in _FOREIGN_PASSWORDS):
        return PASSWORD
    if any(stem in lowered for stem in _FOREIGN_TOKENS):
        return TOKEN
    words = words_of(name)
    for position in reversed(range(len(words))):
        qualifier = words[position - 1] if position else previous
        if grade := _grade_of_word(words[position], qualifier, is_compound=position > 0):
            rest = [word for word in words[position + 1 :] if not word.isdigit()]
            is_harmless = qualifier in _HARMLESS_QUALIFIERS and (position or grade < SECRET)
            if (
                is_harmless
                or (position and qualifier in _SWITCHES)
                or (rest and rest[-1] in _METADATA_SUFFIXES)
            ):
                return min(grade, HINT) if rest == ["id"] and qualifier in _CREDENTIAL_QUALIFIERS else NONE
            if (
                grade == HINT
                and words[position] in ("key", "auth", "salt")
                and (position or rest)
                and _VARIANTS.issuperset(rest)
            ):
                return TOKEN
            return grade if _VARIANTS.issuperset(rest) else min(grade, TOKEN)
    return NONE


def _grade_of_word(word: str, qualifier: str, is_compound: bool) -> int:
    if word == "pass" and not is_compound:
        return TOKEN  # Also a verb, a test's result and a Python statement.
    if word.endswith(_PASSWORD_ENDINGS) and word not in _OTHER_PASSES:
        return PASSWORD
    for head in ("key", "token", "secret"):
        if word.endswith(head) and (word.removesuffix(head) or qualifier) in _CREDENTIAL_QUALIFIERS:
            return SECRET
    if word in ("code", "codes"):
        return TOKEN if qualifier in _CODE_KINDS else NONE
    if word == "community":
        return SECRET if "snmp" in qualifier else NONE
    if word == "phrase":
        return PASSWORD if qualifier in _PHRASE_KINDS else NONE
    return _GRADES.get(word) or (TOKEN if word.endswith(("token", "secret")) else NONE)


MAX_REACH = 200
MAX_WORDS_AFTER = 14
MAX_WORDS_BEFORE = 6
MAX_PHRASE_WORDS = 24

_ASSIGNED = Lazy(
    r"(?:\\?[\"'`])?\]?\*{0,2}(?: \([^()\n]{1,40}\))?(?:(?:: ?| )&?(?:[Ss]tr|[Ss]tring|bytes|SecretStr)"
    r"(?= ?=)|\[\])?"
    r"(?P<sign>[ \t]{0,40}(?:[:?]=|=>|<-|=(?![=~])|:(?!:)|：|>(?=[^<\n]{1,200}</)|(?=「)|(?:\|\||\?\?"
    r"|===?)(?= ?[\"']))(?:\*\*(?= ))?[ \t]{0,40}"
    # A name and its value as two fields, attributes or elements.
    r"|(?:[,\s]{1,40}|</\w{1,10}>\s{0,40}<)\\?[\"']?(?:\w{0,9}[Vv]al(?:ue)?|string|content)"
    r"\\?[\"']?(?: {0,20}[:=] ?|>)"
    r"| \{[^{}]{0,200}?\b(?:default|value) {0,20}= ?)"
    rf"(?:[bru@\[](?=[\"']))?{VALUE}",
    needs="=|:|：|「|<|?|{|\"|'",
)
_IN_PROSE = Lazy(
    r"(?:(?: (?:for|of|on|to)(?: [\w.'-]{1,30}){1,4}?)?(?: is| was|'s)(?: now| still| just)?:?"
    r"|(?:(?: (?:for|of|on)(?: [\w.'-]{1,30}){1,4}?)?(?: (?:was|is|has been))?(?: changed| reset| set)? to)"
    r"|(?: [\w'-]{1,30}){1,4}?:(?= \S{1,100}(?:\n|\Z))| (?:for|of|on|to)(?: [\w.'-]{1,30}){1,4}?:| ist"
    r"| lautet| est| es| é| è| är| er| to| [-–—]| ?(?:是|为|は|는|은):?)"
    rf"(?: |(?<=[^\x00-\x7f])){VALUE}"
)
_NEXT_ARGUMENT = Lazy(rf"(?:[\"'], ?(?=[\"'])|\((?=[\"'])|[ \t]{{1,40}}){VALUE}")
_VALUE_FIRST = Lazy(
    r"\b[Vv]al(?:ue)?[\"']? ?[:=] ?(?P<secret>\"[^\"\n]{1,160}\"|'[^'\n]{1,160}'|[^\s\"']{1,160}(?=\r?\n))"
    r"(?:,\s{0,40}| |\r?\n {1,40})[\"']?(?:[Nn]ame|[Kk]ey)[\"']? ?[:=] ?[\"']?\Z"
)
_SETTER = Lazy(r"(?:^|[\s;&|])(?:setx?|setenv|ENV|ARG|#define|put|add)(?: -\w+)* (?:\S+ )?$")
_REST_OF_LINE = Lazy(r"[^\r\n]{0,300}?(?=[ \t]{1,40}#|[ \t]{0,40}(?:[\r\n]|\Z))")
_LINE_START = Lazy(r"(?:^|\n|\d[→\t:])[ \t>+*#-]{0,40}(?:export |set )?[\"']?(?:\w+ ){0,2}$")
_WORD = Lazy(r"[A-Za-z0-9À-ÿ_!#$%&*+./?@^~-]+")
_NUMBER = Lazy(r"\d{4,}(?:(?:,? |-)\d{3,}){0,12}")
_SHORT_HEX = Lazy(r"(?=.*\d)(?=.*[a-f])[0-9a-f]{6,15}")
_NUMBER_NEARBY = Lazy(r"(?<![\w.:/#-])\d{4,12}(?:[ -]\d{3,6}){0,8}(?![\w:/-]|\.\d)", re.ASCII)
_BEFORE_HEX = Lazy(
    r"(?: (?:for|of|to|in|on)(?: [\w.-]{1,30}){1,3}?)?(?: (?:is|was|to|now|value|here|ist|est|es)){0,3}"
    r"(?:[\W_]|[^\x00-\x7f]){1,12}(?:0x)?"
)
_BEFORE_A_HASH = Lazy(r"(?i)(?:commit|sha\d*|md5|hash|digest|\bin|\bat|id|rev|revision)(?: is)?\W{1,4}$")
_PHRASE = Lazy(r"[^\W\d_]+(?:[ -][^\W\d_]+){2,}")
_END_OF_CLAUSE = Lazy(r"[ \t]{0,40}(?:[\r\n(}]|\Z)| (?:and|but|for|on|if|so|now|btw|-|—)\b")
_GIVES = Lazy(r"\W{0,2}[:=>→-]| (?:is|are|with|as|for|details|info)\b| \S{6,100}(?:\n|\Z)")
_NUMBERED = ("pin", "otp", "code", "codes", "totp")


def labelled_values(text: str, lowered: str) -> Iterator[Span]:
    """Yield the span of each secret that a name or label announces."""
    for label in set(labels_in(text, lowered)):
        span = _assigned_value(text, label) or _argument_value(text, label) or _value_in_prose(text, label)
        if span := span or _value_before_name(text, label):
            yield span
        yield from _values_nearby(text, label, has_value=bool(span))
        yield from _values_in_column(text, label)


def _looks_secret(value: str, grade: int, name: str) -> bool:
    """True if the value looks enough like a secret, under a name of this grade."""
    if _NUMBER.re.fullmatch(value):
        return grade >= SECRET or len(value) >= secret_patterns.MIN_KEY_LENGTH + 4 or _holds_numbers(name)
    if grade == HINT:
        is_listed = name.lower() == "tokens" and "=" not in value and secret_patterns.is_credential(value)
        return (is_listed or secret_patterns.is_key(value)) and not _is_an_id(value, name)
    is_short_hex = bool(_SHORT_HEX.re.fullmatch(value))
    return (
        is_short_hex
        or secret_patterns.is_credential(value)
        or secret_patterns.is_key(value)
        or secret_patterns.is_hexadecimal(value)
    )


def _with_more_digits(text: str, span: Span) -> Span:
    """Extend a span over the rest of a number that is written in groups."""
    number = _NUMBER.re.match(text, span[0])
    return span[0], max(span[1], number.end() if number else 0)


def _holds_numbers(name: str) -> bool:
    """True for a name, such as `pin`, whose secret is a number."""
    return any(word in _NUMBERED for word in words_of(name)[-1:])


def _is_an_id(value: str, name: str) -> bool:
    """True for a UUID under a name with "session": a conversation's id, which is no secret."""
    return "session" in name.lower() and value.count("-") >= 4


def _assigned_value(text: str, label: Label) -> Span | None:
    """Find the value in `name = value`, in any syntax of settings or code."""
    match = _ASSIGNED.may_match(text[label.end : label.end + 80]) and _ASSIGNED.re.match(text, label.end)
    if not match or not (span := value_span(match)) or span[1] - span[0] < 2:
        return None
    name, value, sign = text[label.start : label.end], text[span[0] : span[1]], match["sign"]
    is_quoted = span[0] > match.start("secret")
    if sign.endswith(">") and "</" in value:
        span, is_quoted = (span[0], span[0] + value.index("</")), True
        value = text[span[0] : span[1]]
    before = text[max(label.start - 40, 0) : label.start]
    in_shell = sign == "=" and name.isupper()
    grade = SECRET if in_shell and name.endswith("TOKEN") and label.grade == TOKEN else label.grade
    if name.lower() == "pass" and (sign == "=" or (name != "PASS" and not before[-2:].strip(" ").isalpha())):
        grade = PASSWORD
    if is_quoted:
        is_secret = not _is_caption(value, name) if grade >= SECRET else _looks_secret(value, grade, name)
        return span if is_secret else None
    starts_line = bool(_LINE_START.re.search(before))
    rest = _REST_OF_LINE.re.match(text, match.end())
    if not in_shell and secret_patterns.is_expression(value):
        is_a_setting = starts_line and sign == "=" and "." in name and not name.startswith("self.")
        return span if is_a_setting and grade >= SECRET else None
    if grade == PASSWORD and starts_line and rest and rest[0] and _continues_password(value, rest[0], sign):
        return span[0], rest.end()
    if _looks_secret(value, grade, name):
        return _with_more_digits(text, span)
    if grade < SECRET or (value.isdigit() and (grade < PASSWORD or len(value) < 4)):
        return None
    if in_shell:
        return span
    ends_line = bool(rest and not rest[0] and span[1] == match.end())
    if _is_a_variable(value, name, sign, text[max(label.start - 5 * MAX_REACH, 0) : label.start]):
        return None
    if sign == "=":
        return span if ends_line or "_" not in value else None
    if (starts_line or "value" in sign) and ends_line:
        return (
            span
            if not secret_patterns.is_plain_word(value) or sign.strip() == "=" or name.isupper()
            else None
        )
    return (
        span
        if grade == PASSWORD and text[span[1] : span[1] + 1] != "," and _is_password_word(text, span)
        else None
    )


def _value_before_name(text: str, label: Label) -> Span | None:
    """Find the value in `{"value": "...", "name": "DB_PASSWORD"}`."""
    if label.grade < SECRET:
        return None
    match = _VALUE_FIRST.re.search(text, max(label.start - MAX_REACH, 0), label.start)
    return value_span(match) if match else None


def _is_caption(value: str, name: str) -> bool:
    """True for a caption or the name of a field, as in `PASSWORD = "password"`."""
    if not (words := words_of(value)):
        return False
    if " " in value:
        return bool(grade_of(words[-1]) or grade_of(words[0]) or value[-1] in ".:?")
    is_a_constant = value.isupper() and value.replace("_", "").isalpha() and "_" in value
    return is_a_constant or words == words_of(name)[-len(words) :]


def _is_a_variable(value: str, name: str, sign: str, earlier: str) -> bool:
    """True if code passes on a value that has a name, as in `self.password = password`."""
    if not value.isidentifier():
        return False
    if (
        words_of(value)[-1:] == words_of(name)[-1:]
        and not name.isupper()
        and "." not in name.removeprefix("self.")
    ):
        return True
    is_type = sign.strip() == ":" and value.endswith(("Str", "String", "Field", "Type", "Key", "Credentials"))
    is_code = sign.strip() == ":=" or (sign.strip() == "=" and name.startswith(("self.", "this.")))
    return is_type or is_code or (value.isupper() and "_" in value) or (sign == " = " and value in earlier)


def _continues_password(value: str, rest: str, sign: str) -> bool:
    """True if the rest of the line belongs to an unquoted password, and is no command or sentence."""
    words = rest.split()
    if len(words) > MAX_PHRASE_WORDS or any(mark in rest for mark in '=/(){}|,;:"`<>') or " -" in rest:
        return False
    if words[0] in ("+", "or", "if"):
        return False
    if sign == "=" and not _PHRASE.re.fullmatch(value + rest):  # A shell runs the next word.
        return len(words) == 1 and not words[0].isalpha() and words[0][0].isalnum()
    is_sentence = rest.endswith((".", "?")) or not STOP_WORDS.isdisjoint([value.lower(), *words[:3]])
    return not is_sentence and not any(map(grade_of, words))


def _argument_value(text: str, label: Label) -> Span | None:
    """Find the value in `--password value`, `setx NAME value` or `define("NAME", "value")`."""
    if _is_followed_by_prose(text, label):
        return None
    match = _NEXT_ARGUMENT.re.match(text, label.end)
    if not match or not (span := value_span(match)):
        return None
    name, value = text[label.start : label.end], text[span[0] : span[1]]
    before = text[max(label.start - 40, 0) : label.start]
    is_quoted = span[0] > match.start("secret")
    is_flag = before.endswith((" -", "--"))
    if value.startswith("-") or (
        not is_quoted and (secret_patterns.is_expression(value) or "=" in value.rstrip("="))
    ):
        return None
    if _looks_secret(value, label.grade, name):
        is_compound = len(words_of(name)) > 1
        return span if is_flag or is_compound or label.grade == PASSWORD or _holds_numbers(name) else None
    if (
        label.grade < SECRET
        or secret_patterns.is_plain_word(value)
        or grade_of(value)
        or _is_caption(value, name)
    ):
        return None
    if match[0][0] in "\"'":  # Otherwise a list of names.
        is_a_pair = text.startswith(")", match.end()) or "set" in words_of(before.rpartition(" ")[2])
        return span if before.endswith(("('", '("')) and is_a_pair else None
    if match[0][0] == "(":
        return span if label.grade == PASSWORD and words_of(name)[-2:-1] in ([], ["set"], ["with"]) else None
    is_alone = not before.rpartition("\n")[2].strip() and text[span[1] : span[1] + 1] in "\r\n"
    is_directive = label.grade == PASSWORD and is_alone and name[0].islower()
    is_given = is_quoted and label.grade == PASSWORD and match["secret"][0] != "`"
    return span if is_flag or is_directive or is_given or _SETTER.re.search(before) else None


def _is_followed_by_prose(text: str, label: Label) -> bool:
    """True if the next word cannot be a value. It spares a hook compiling the patterns for one."""
    word = text[label.end : label.end + 14].removeprefix(" ").partition(" ")[0]
    is_short_word = text.startswith(" ", label.end) and word.isalpha() and word.islower() and len(word) < 12
    return is_short_word and (label.grade < SECRET or word in STOP_WORDS)


def _value_in_prose(text: str, label: Label) -> Span | None:
    """Find the value in "the password for the shop is value"."""
    name = text[label.start : label.end]
    if label.grade < TOKEN or not (match := _IN_PROSE.re.match(text, label.end)):
        return None
    if not (span := value_span(match)):
        return None
    value = text[span[0] : span[1]]
    if span[0] > match.start("secret"):
        is_named = secret_patterns.is_expression(value) or _is_caption(value, name)
        return (
            span
            if (label.grade >= SECRET and not is_named) or _looks_secret(value, label.grade, name)
            else None
        )
    is_mixed = label.grade == PASSWORD and value.isascii() and not value.isalpha()
    if (is_mixed or _NUMBER.re.fullmatch(value)) and _looks_secret(value, label.grade, name):
        return _with_more_digits(text, span)
    if label.grade < PASSWORD or not value.isascii():
        return None
    # Only English stop words are known, so a sentence in another language looks like a passphrase.
    is_english = not STOP_WORDS.isdisjoint(text[label.end : span[0]].split())
    if is_english and (phrase := _PHRASE.re.match(text, span[0], span[0] + MAX_REACH)):
        words = phrase[0].lower().split()
        length = next((n for n, word in enumerate(words) if word in STOP_WORDS), len(words))
        if length >= 3 and sum(map(secret_patterns.is_plain_word, words[:length])) <= length / 2:
            return span[0], span[0] + len(" ".join(words[:length]))
    if grade_of(f"password_{words_of(match[0])[0]}" if words_of(match[0]) else name) < TOKEN:
        return None  # "Password policy: strict"
    says_to = match[0][: match.start("secret") - match.start()].endswith(" to ")
    before = text[max(label.start - 40, 0) : label.start].lower()
    if says_to and not any(verb in before + match[0] for verb in ("chang", "set ", "hasło")):
        return None
    return span if _is_password_word(text, span) else None


def _is_password_word(text: str, span: Span) -> bool:
    """True for an unusual word that ends its clause: "is swordfish", but not "is wrong"."""
    value = text[span[0] : span[1]]
    ends_clause = text[span[1] : span[1] + 1] in ".,;" or _END_OF_CLAUSE.re.match(text, span[1])
    is_word = len(value) >= 5 and value.rstrip("!").replace("-", "").replace("_", "").isalpha()
    return bool(ends_clause and is_word and not secret_patterns.is_plain_word(value.rstrip("!")))


def _values_nearby(text: str, label: Label, has_value: bool) -> Iterator[Span]:
    """Yield the words around a label that look like credentials, whatever the syntax or language."""
    name = text[label.start : label.end]
    line, *later = text[label.end : label.end + MAX_REACH].split("\n", 4)
    end = label.end + len(line)
    if not has_value and (len(line) < 12 or line.rstrip().endswith((":", "?", "：", "\\"))):
        for following in later:  # The value may stand alone on the next line, or in a fence.
            end += len(following) + 1
            if following.strip() and not following.startswith("```"):
                end -= 0 if len(following.split()) <= 3 else len(following) + 1
                break
    after = list(_WORD.re.finditer(text, label.end, end + MAX_REACH))
    after = [word for word in after if word.start() < end][:MAX_WORDS_AFTER]
    start = max(text.rfind("\n", max(label.start - MAX_REACH, 0), label.start) + 1, label.start - MAX_REACH)
    before = list(_WORD.re.finditer(text, start, label.start))[-MAX_WORDS_BEFORE:]
    is_given = name.lower() in ("login", "creds", "pass") and _GIVES.re.match(text, label.end)
    is_sure = label.grade >= SECRET or is_given
    for word in (*after, *before):
        value = word[0].strip("*").rstrip(".?")
        if len(value) < secret_patterns.MIN_CREDENTIAL_LENGTH or value.isalpha():
            continue
        first = word.start() + word[0].index(value)
        if secret_patterns.is_hexadecimal(value):
            is_secret = _is_hex_key(text, label, first, value)
        elif text[word.end() : word.end() + 1] in ("(", "=") and not secret_patterns.is_key(value):
            is_secret = False
        elif is_sure and not has_value:
            is_secret = secret_patterns.is_credential(value.rstrip("!")) and (
                secret_patterns.is_key(value) or not _is_account(text, first)
            )
        else:
            is_vague = "session" in name.lower() or name.lower() in ("login", "pass", "tokens")
            is_secret = not is_vague and secret_patterns.is_key(value) and not _is_called_a_hash(text, first)
        if is_secret:
            yield first, first + len(value)
    if not has_value and ((label.grade == PASSWORD and not name.isascii()) or name == "PIN"):
        number = _NUMBER_NEARBY.re.search(text, label.end, min(end, label.end + 40))
        if number:
            yield number.span()


def _is_account(text: str, start: int) -> bool:
    """True if the word before says that this is a user or a host."""
    before = text[max(start - 16, 0) : start].lower().rstrip("\"'`")
    is_field = before.rstrip(" :=\"'").endswith(("user", "username", "host"))
    return is_field or before.endswith((" for ", " -u ", " -h ", "branch "))


def _is_hex_key(text: str, label: Label, start: int, value: str) -> bool:
    """True if a hexadecimal value is a key. Only a label close by tells a key from a hash."""
    name = text[label.start : label.end]
    if _is_an_id(value, name) or name.lower() in ("login", "pin", "pass", "signature", "session"):
        return False
    if _BEFORE_HEX.re.fullmatch(text, label.end, start):
        return True
    return (label.grade >= SECRET or not name.isascii()) and not _is_called_a_hash(text, start)


def _is_called_a_hash(text: str, start: int) -> bool:
    return bool(_BEFORE_A_HASH.re.search(text, max(start - 24, 0), start))


def _values_in_column(text: str, label: Label) -> Iterator[Span]:
    """Yield the cells under a label that heads a column of a table or of CSV."""
    if label.grade < TOKEN:
        return
    reach = max(label.start - MAX_REACH, 0)
    start = text.rfind("\n", reach, label.start) + 1
    end = text.find("\n", label.end, label.end + MAX_REACH)
    if end < 0 or (reach and not start):
        return
    header = text[start:end]
    delimiter = max("|\t;,", key=header.count)
    titles = [title.strip(' *"\r') for title in header.split(delimiter)]
    if len(titles) < 2 or not all(map(_is_title, titles)) or sum(map(bool, titles)) < 2:
        return
    column = text.count(delimiter, start, label.start)
    while (start := end + 1) < len(text):
        end = text.find("\n", start) if text.find("\n", start) >= 0 else len(text)
        cells = text[start:end].split(delimiter)
        if len(cells) != len(titles):
            return
        value = cells[column].strip(' `"\r')
        if grade_of(value) >= TOKEN and value.replace(" ", "").replace("_", "").isalpha():
            return  # Another header, which is handled as a label of its own.
        is_word = label.grade == PASSWORD and " " not in value and not secret_patterns.is_plain_word(value)
        if not secret_patterns.is_placeholder(value) and (
            is_word or _looks_secret(value, label.grade, titles[column])
        ):
            first = start + sum(map(len, cells[:column])) + column + cells[column].index(value)
            yield first, first + len(value)


def _is_title(cell: str) -> bool:
    """True if a table's cell could be a column's title."""
    return len(cell) <= 30 and cell.count(" ") <= 2 and all(char.isalpha() or char in " _-" for char in cell)
