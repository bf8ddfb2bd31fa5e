"""A program that follows a release's docs keeps working: no name, flag, tool, route or setting may go."""

import pytest

from scripts import surface


@pytest.fixture(scope="module")
def offered():
    return surface.offered()


def test_nothing_released_has_gone(offered):
    assert sorted(surface.recorded() - offered) == []


def test_all_that_the_docs_show_is_recorded(offered):
    assert sorted(surface.documented(offered) - surface.recorded()) == [], "to keep these, run: make surface"
