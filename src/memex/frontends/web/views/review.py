"""Pages written from memories, and what is amiss in a knowledge base."""

from starlette.responses import Response

from memex.frontends.web.visit import Visit


def pages(visit: Visit) -> Response:
    return visit.render("pages", listing=visit.listing(visit.kb.review.pages))


def lint(visit: Visit) -> Response:
    kb = visit.kb
    return visit.render(
        "lint",
        problems=kb.review.lint(),
        namesakes=[review for review in kb.graph.reviews() if review.kind == "merge"],
        vaults=kb.vaults.lint() if any(not vault.missing for vault in kb.vaults.list()) else [],
    )
