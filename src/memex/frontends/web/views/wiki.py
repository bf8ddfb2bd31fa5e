"""A wiki's jobs, and what each changed."""

from starlette.responses import Response

from memex.frontends.web import diffs
from memex.frontends.web.visit import Visit


def jobs(visit: Visit) -> Response:
    return visit.render("wiki", listing=visit.listing(visit.kb.wiki.jobs))


def job(visit: Visit) -> Response:
    wiki, number = visit.kb.wiki, visit.number("number")
    changes = wiki.diff(number)
    listing = visit.listing(lambda limit, offset: changes[offset : offset + limit])
    compared = [(change, diffs.diff(change.before or "", change.after)) for change in listing.rows]
    return visit.render("wiki_job", job=wiki.job(number), listing=listing, compared=compared)
