"""Vertex's short-lived access tokens."""

import json
import threading
from functools import partial
from typing import Any

from memex.domain.errors import MissingKeyError, OutageError
from memex.models.extras import require_extra

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]

_credentials: dict[str | None, Any] = {}
_lock = threading.Lock()


def access_token(service_account: str | None, timeout: float) -> str:
    """Return a token for Vertex, from a service account's JSON key or else Google's default credentials."""
    require_extra("vertex", "google.auth", "requests")
    from google.auth.exceptions import TransportError
    from google.auth.transport.requests import Request

    with _lock:
        try:
            if service_account not in _credentials:
                _credentials[service_account] = _sign_in(service_account)
            credentials = _credentials[service_account]
            if not credentials.valid:
                credentials.refresh(partial(Request(), timeout=timeout))
        except Exception as error:  # Not quoted: the library's messages can hold parts of the key.
            _credentials.pop(service_account, None)  # So that the next call sees a new login.
            message = f"vertex gave no access token ({type(error).__name__})"
            if isinstance(error, TransportError) or getattr(error, "retryable", False):
                raise OutageError(f"{message}; check the connection") from None
            raise MissingKeyError(
                f"{message}; run: gcloud auth application-default login, or: memex kb key vertex < KEY.json"
            ) from None
        return str(credentials.token)


def _sign_in(service_account: str | None) -> Any:
    import google.auth
    from google.oauth2.service_account import Credentials

    if service_account:
        return Credentials.from_service_account_info(json.loads(service_account), scopes=_SCOPES)
    return google.auth.default(scopes=_SCOPES)[0]
