"""Checking for optional dependencies, without importing them."""

from importlib.util import find_spec

from memex.domain.errors import ModelUnavailableError


def is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:  # Its parent package is missing.
        return False


def require_extra(extra: str, *modules: str) -> None:
    """Raise `ModelUnavailableError`, naming the extra to install, unless all these modules exist."""
    if not all(map(is_installed, modules)):
        raise ModelUnavailableError(
            f"this model needs the {extra} extra; run: pip install 'memex-memory[{extra}]'"
        )
