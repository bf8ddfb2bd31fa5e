"""Fictional memories that give the graph and upkeep something to do."""

import random

_PEOPLE = ("Dana", "Priya", "Tomas", "Ingrid", "Kofi", "Mei")
_PROJECTS = ("Atlas", "Billing", "Kiln", "Harbor", "Lantern")
_TOOLS = ("Kafka", "Redis", "Postgres", "Terraform", "Docker")
_FORMS = (
    "{person} works on Project {project}",
    "{project} uses {tool}",
    "{project} switched from {tool} to {other}",
    "{person} now leads the {project} team",
    "the {project} deploy failed because {tool} ran out of memory",
)


def sentence(chance: random.Random, label: str, team: str = "") -> str:
    """`label` makes it unlike any other. Each `team` has people and projects of its own."""
    tool, other = chance.sample(_TOOLS, 2)
    names = {"person": chance.choice(_PEOPLE) + team, "project": chance.choice(_PROJECTS) + team}
    return f"{chance.choice(_FORMS).format(tool=tool, other=other, **names)}. The ticket is {label}."
