"""Encrypts and authenticates sync's files, with scrypt and AES-256-GCM.

The passphrase gives a master key, and that with a random salt gives the key of the files. Devices that start
before they have seen each other choose different salts, and the master key lets each read the other's without
the passphrase. Both steps are scrypt, so a guess costs as much as ever for each directory.

A file is a prefix in the clear, and then the ciphertext. The prefix has a mark, the format, the salt, a check
of the key and the nonce.
"""

import os
import struct
import unicodedata
from typing import NamedTuple, Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from memex.domain.errors import InvalidInputError
from memex.storage.operations.transfer import FORMAT

# The NUL keeps git from taking a file for text, and changing its line ends.
_MARK = b"MEMEX\0SYNC"
_PREFIX = struct.Struct(f">{len(_MARK)}sH16s8s12s")
PREFIX_BYTES = _PREFIX.size
SCRYPT_COST = 2**17
_KEY_BYTES = 32


class UnreadableError(InvalidInputError):
    """A file is cut off or damaged, or has a newer format."""


class LockedError(InvalidInputError):
    """A file has another passphrase, so trying it again is in vain."""


class Prefix(NamedTuple):
    mark: bytes
    format: int
    salt: bytes
    check: bytes
    nonce: bytes


def read_prefix(data: bytes) -> Prefix:
    """Return the prefix of a file, or raise `UnreadableError`."""
    if len(data) < PREFIX_BYTES or not data.startswith(_MARK):
        raise UnreadableError("it is cut off, or not downloaded yet")
    return Prefix._make(_PREFIX.unpack_from(data))


def _stretch(secret: bytes, salt: bytes, length: int) -> bytes:
    return Scrypt(salt=salt, length=length, n=SCRYPT_COST, r=8, p=1).derive(secret)


class Keys:
    """The master key, and the keys that were derived from it. New files get the first salt."""

    def __init__(self, master: bytes, by_salt: dict[bytes, bytes]) -> None:
        self._master, self._by_salt = master, by_salt
        self._wrong = set[tuple[bytes, bytes]]()

    @classmethod
    def from_passphrase(cls, passphrase: str) -> Self:
        """Letters with accents count as the same, however a keyboard has composed them."""
        typed = unicodedata.normalize("NFKC", passphrase).encode(errors="surrogateescape")
        return cls(_stretch(typed, _MARK, _KEY_BYTES), {})

    @classmethod
    def from_text(cls, text: str) -> Self:
        master, *pairs = map(bytes.fromhex, text.split(":"))
        return cls(master, dict(zip(pairs[::2], pairs[1::2], strict=True)))

    def as_text(self) -> str:
        return ":".join(part.hex() for pair in [(self._master,), *self._by_salt.items()] for part in pair)

    def is_same_as(self, other: "Keys") -> bool:
        return self._master == other._master

    def fits(self, prefix: Prefix) -> bool:
        """True if a file was written with this passphrase."""
        if (prefix.salt, prefix.check) in self._wrong:
            return False
        derived = self._by_salt.get(prefix.salt) or self._derive(prefix.salt)
        if derived[_KEY_BYTES:] != prefix.check:
            self._wrong.add((prefix.salt, prefix.check))
            return False
        self._by_salt[prefix.salt] = derived
        return True

    def choose_salt(self) -> None:
        """Take a new salt, unless a file has shown one."""
        if not self._by_salt:
            salt = os.urandom(16)
            self._by_salt[salt] = self._derive(salt)

    def seal(self, plain: bytes) -> bytes:
        (salt, derived), nonce = next(iter(self._by_salt.items())), os.urandom(12)
        prefix = _PREFIX.pack(_MARK, FORMAT, salt, derived[_KEY_BYTES:], nonce)
        return prefix + AESGCM(derived[:_KEY_BYTES]).encrypt(nonce, plain, prefix)

    def unseal(self, data: bytes) -> bytes:
        """Return what a file holds. Raises `UnreadableError` or `LockedError`, with the reason."""
        prefix = read_prefix(data)
        if prefix.format > FORMAT:
            raise UnreadableError(
                f"it has format {prefix.format}, from a newer Memex; upgrade with: "
                "pip install --upgrade memex-memory"
            )
        if not self.fits(prefix):
            raise LockedError("it was written with another passphrase, or is damaged")
        cipher = AESGCM(self._by_salt[prefix.salt][:_KEY_BYTES])
        try:
            return cipher.decrypt(prefix.nonce, data[PREFIX_BYTES:], data[:PREFIX_BYTES])
        except InvalidTag:
            raise UnreadableError("it is half copied, or damaged") from None

    def _derive(self, salt: bytes) -> bytes:
        """Return the key for a salt, followed by its check."""
        return _stretch(self._master, salt, _KEY_BYTES + 8)
