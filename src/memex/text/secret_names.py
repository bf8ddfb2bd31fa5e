"""Names and labels that announce a secret, and how surely each does."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from memex.text.patterns import Lazy
from memex.text.words import word_set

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
