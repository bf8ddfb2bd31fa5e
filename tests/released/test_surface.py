"""A program written against a release keeps working: no name, flag, tool, route or setting may go."""

import pytest

from scripts import surface


@pytest.fixture(scope="module")
def lines():
    return surface.lines()


def test_nothing_released_has_gone(lines):
    assert sorted(surface.recorded() - lines) == []


def test_nothing_is_public_by_accident(lines):
    assert sorted(lines - surface.recorded()) == [], "to keep these for good, run: make surface"
