"""Turns the links between notes into relations between their titles."""

import re

from memex.graph import naming
from memex.graph.assertions import Assertion, Thing
from memex.text.links import read_markup

_ATTACHMENT = re.compile(
    r"(?i)\.(?:png|jpe?g|gif|svg|webp|avif|bmp|pdf|mp[34]|m4a|wav|ogg|webm|mov|canvas|base)$"
)


def links_in(title: str, passage: str) -> list[Assertion]:
    """Return a `links_to` assertion for each link in a note, even to a missing note, as Obsidian does."""
    targets = (link.target.rpartition("/")[2] for link in read_markup(passage).links)
    names = (re.sub(r"(?i)\.md$", "", target) for target in targets if not _ATTACHMENT.search(target))
    return [
        Assertion(Thing(title), "links_to", Thing(name))
        for name in dict.fromkeys(names)
        if naming.could_be_a_name(title) and naming.could_be_a_name(name)
    ]
