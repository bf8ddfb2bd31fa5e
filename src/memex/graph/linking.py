"""The links between notes as edges between the entities of their titles."""

import re

from memex.graph import naming
from memex.graph.assertions import Assertion, Thing
from memex.text.links import read_markup

_ATTACHMENT = re.compile(
    r"(?i)\.(?:png|jpe?g|gif|svg|webp|avif|bmp|pdf|mp[34]|m4a|wav|ogg|webm|mov|canvas|base)$"
)


def links_in(title: str, passage: str) -> list[Assertion]:
    """As in Obsidian's graph, a link to a note that is yet to be written is an edge too."""
    targets = (link.target.rpartition("/")[2] for link in read_markup(passage).links)
    names = (re.sub(r"(?i)\.md$", "", target) for target in targets if not _ATTACHMENT.search(target))
    return [
        Assertion(Thing(title), "links_to", Thing(name))
        for name in dict.fromkeys(names)
        if naming.could_be_a_name(title) and naming.could_be_a_name(name)
    ]
