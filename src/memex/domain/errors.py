"""The error family. Every message is one line that gives the cause and, if there is one, the remedy."""


class MemexError(Exception):
    """Base of every error that Memex raises on purpose."""


class InvalidInputError(MemexError, ValueError):
    """The input is empty, malformed, ambiguous or past a limit. Nothing was changed."""


class AlreadyExistsError(InvalidInputError):
    """The name is taken."""


class NotFoundError(MemexError, LookupError):
    """No such knowledge base, record, job or file."""


class NotAllowedError(MemexError):
    """The caller's trust is too low for this change."""


class StorageError(MemexError):
    """The database is locked, full, damaged, foreign or from a newer release."""


class BusyError(StorageError):
    """Another process holds the lock, or the database server is down, so the call may succeed later."""


class ModelUnavailableError(MemexError):
    """A model cannot be downloaded or loaded. Text and keyword search are unaffected."""


class ProviderError(MemexError):
    """A model's provider failed or answered nonsense. A job retries this unless it is permanent."""

    def __init__(self, message: str, *, permanent: bool = False, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.permanent = permanent
        self.retry_after = retry_after


class OutageError(ProviderError):
    """The provider is unreachable or overloaded, so the same call may succeed later."""


class UnreachableError(OutageError):
    """No connection to the provider could be made or kept."""


class RateLimitError(OutageError):
    """An allowance is used up for now. Every job that needs it waits, and none spends an attempt."""


class CutOffError(ProviderError):
    """The model's reply was longer than the largest token limit. Only a smaller request can succeed."""

    def __init__(self, message: str) -> None:
        super().__init__(message, permanent=True)


class MissingKeyError(ProviderError):
    """This process lacks the provider's key, or the user's agent. Another process or machine may have it."""

    def __init__(self, message: str) -> None:
        super().__init__(message, permanent=True)


def one_line(error: BaseException) -> str:
    """Return an exception's message as one short line, for messages that quote a library's failure."""
    lines = str(error).strip().splitlines()
    return lines[0][:300] if lines else type(error).__name__
