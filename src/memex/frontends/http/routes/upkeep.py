"""Fact checks, changes, pages, decay, pruning and consolidation."""

from typing import Annotated, Any

from fastapi import Query
from pydantic import BaseModel, Field

from memex.domain.records import Replacement, Source
from memex.domain.review import ITEM_KINDS, Compaction, Factcheck, Problem, Submitted
from memex.domain.upkeep import Consolidated, Decayed, Pruned
from memex.frontends.http.routes.parameters import Filters, Folder, Fraction, Limit, Offset, Text, one_of
from memex.frontends.http.routing import Body, Call, Routes

routes = Routes("Upkeep")


class Claim(Filters, Body):
    statement: Annotated[Text, Field(examples=["Project Atlas uses Kafka"])]


class Wanted(Body):
    folder: Folder | None = None
    kinds: list[Annotated[str, one_of(*ITEM_KINDS)]] | None = None
    limit: Limit = 10
    lint: bool = False


class Answer(Body):
    item_id: Text
    title: str | None = None
    content: str | None = None
    keep: (
        Annotated[str, Field(description="The address or number of the side that stays, or both.")] | None
    ) = None
    accept: bool | None = None
    skip: bool = False
    reason: str | None = None
    dry_run: bool = False


class Confirmation(Body):
    uri: Text
    replaced: Annotated[bool, Field(description="False says that both statements hold.")]
    by: Annotated[Text, Field(description="The later record, if there are several.")] | None = None


class _DryRunQuery(BaseModel):
    dry_run: bool = False


class _ThresholdQuery(_DryRunQuery):
    threshold: Annotated[Fraction, Field(description="By default the one in the settings.")] | None = None


class TrialBody(_DryRunQuery, Body):
    pass


class ThresholdBody(_ThresholdQuery, Body):
    pass


@routes.reads("POST", "/factcheck")
def factcheck(call: Call, body: Claim) -> Factcheck:
    """Whether the memory bears a statement out, with the records for and against."""
    return call.kb.review.factcheck(body.statement, **body.filters())


@routes.reads("GET", "/changes", key="changes")
def list_changes(
    call: Call, folder: Folder | None = None, limit: Limit = 50, offset: Offset = 0
) -> list[Replacement]:
    """The statements that a later one has replaced, or may have."""
    return call.kb.review.changes(folder=folder, limit=limit, offset=offset)


@routes.writes("POST", "/changes")
def confirm_change(call: Call, body: Confirmation) -> Submitted:
    """Confirm or deny that a record was replaced."""
    return call.kb.review.confirm(**body.model_dump(), trust=call.trust)


@routes.reads("POST", "/compact")
def compact(call: Call, body: Wanted | None = None) -> Compaction:
    """Propose work. Each item holds all that is needed to submit it."""
    return call.kb.review.compact(**(body or Wanted()).model_dump())


@routes.writes("POST", "/submit")
def submit(call: Call, body: Answer) -> Submitted:
    """Answer an item: with a page's `content`, a decision, or `skip`."""
    return call.kb.review.submit(**body.model_dump(), trust=call.trust)


@routes.reads("GET", "/lint", key="problems")
def lint(call: Call, folder: Folder | None = None) -> list[Problem]:
    """Contradictions, stale and missing pages, orphan entities and expired facts."""
    return call.kb.review.lint(folder=folder)


@routes.reads("GET", "/pages", key="pages")
def list_pages(
    call: Call, folder: Folder | None = None, limit: Limit = 50, offset: Offset = 0
) -> list[Source]:
    return call.kb.review.pages(folder=folder, limit=limit, offset=offset)


@routes.writes("POST", "/decay")
def decay(call: Call, query: Annotated[_DryRunQuery, Query()], body: TrialBody | None = None) -> Decayed:
    """Bring each memory's strength and links up to date."""
    return call.kb.upkeep.decay(**_merge_parameters(query, body), trust=call.trust)


@routes.writes("POST", "/prune")
def prune(
    call: Call, query: Annotated[_ThresholdQuery, Query()], body: ThresholdBody | None = None
) -> Pruned:
    """Archive what is expired, or weaker than `threshold`. `memex prune restore` undoes it."""
    return call.kb.upkeep.prune(**_merge_parameters(query, body), trust=call.trust)


@routes.writes("POST", "/consolidate")
def consolidate(
    call: Call, query: Annotated[_ThresholdQuery, Query()], body: ThresholdBody | None = None
) -> Consolidated:
    """Merge duplicate entities, and memories that say the same."""
    return call.kb.upkeep.consolidate(**_merge_parameters(query, body), trust=call.trust)


def _merge_parameters(query: BaseModel, body: BaseModel | None) -> dict[str, Any]:
    """Merge the parameters in the query and the body. These routes take their few in either place."""
    return query.model_dump() | (body.model_dump(exclude_defaults=True) if body else {})
