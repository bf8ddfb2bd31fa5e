"""docs/python.md promises that the docstrings give every argument."""

import inspect

import pytest

import memex
from memex.api.chat import Chat
from memex.api.graph import Graph
from memex.api.journal import Journal
from memex.api.memex import Tokens
from memex.api.review import FeedbackLog, Review
from memex.api.sync import Sync
from memex.api.upkeep import Jobs, Upkeep
from memex.api.values import Values
from memex.api.vaults import Vaults
from memex.api.wiki import Wiki, Wikis

PARTS = (Chat, FeedbackLog, Graph, Jobs, Journal, Review, Sync, Tokens, Upkeep, Values, Vaults, Wiki, Wikis)


def gaps_in(function):
    """Return what the function's docstring lacks."""
    if not function.__doc__:
        return [f"{function.__qualname__} has no docstring"]
    names = [name for name in inspect.signature(function).parameters if name != "self"]
    return [
        f"{function.__qualname__} does not name {name}"
        for name in names
        if f"`{name}`" not in function.__doc__ and f"`{name}=" not in function.__doc__
    ]


@pytest.mark.parametrize("public_class", [memex.Memex, memex.KnowledgeBase, *PARTS])
def test_every_public_method_names_its_parameters(public_class):
    methods = inspect.getmembers(public_class, inspect.isfunction)
    assert [gap for name, method in methods if not name.startswith("_") for gap in gaps_in(method)] == []


def test_open_names_its_parameter():
    assert gaps_in(memex.open) == []


def test_the_parts_of_a_knowledge_base_are_all_checked():
    named = set(inspect.get_annotations(memex.KnowledgeBase).values()) - {str, str | None}
    assert "Graph" in named
    assert named <= {part.__name__ for part in PARTS}
