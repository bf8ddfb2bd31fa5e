import pytest

from memex.domain import times


@pytest.fixture
def wait(monkeypatch):
    """`wait(days)` moves the clock on."""
    real, ahead = times.now, [0]
    monkeypatch.setattr(times, "now", lambda: real() + ahead[0])

    def move(days):
        ahead[0] += int(days * times.DAY)

    return move


@pytest.fixture
def note(plain_kb):
    """Stores a memory as an agent, and gives its address."""
    return lambda text, **options: plain_kb.store(text, **{"trust": "agent", **options}).uri
