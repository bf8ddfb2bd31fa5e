"""Parameters that several routes take."""

from typing import Annotated, Any, cast

from pydantic import BaseModel, Field, GetPydanticSchema
from pydantic_core import core_schema

from memex.domain import categories, limits, scope
from memex.domain.vocabulary import KINDS, ORIGINS, SCORERS, TRUSTS


def one_of(*words: str) -> Any:
    """A `Literal` of words that are listed elsewhere."""
    return GetPydanticSchema(lambda _type, _handler: core_schema.literal_schema(list(words)))


def between(lowest: int, highest: int) -> Any:
    return Field(ge=lowest, le=highest)


Limit = Annotated[int, between(1, limits.RESULTS)]
Offset = Annotated[int, between(0, 2**31)]
Budget = Annotated[int, between(1, 2**31)]
Hops = Annotated[int, between(0, limits.HOPS)]
Fraction = Annotated[float, between(0, 1)]
Text = Annotated[str, Field(min_length=1)]
Labels = Annotated[list[str], Field(default_factory=list)]
When = Annotated[str, Field(description="A date or an RFC 3339 time.", examples=["2026-03-01"])]
Folder = Annotated[str, Field(description="A slash path.", examples=["work/api"])]
Uri = Annotated[Text, Field(description="A memo:// address, an id, or a source's own uri.")]
VaultPath = Annotated[str, Field(description="An attached vault's path, exactly as it is listed.")]
EdgeTypes = Annotated[str, Field(description="Joined by commas.", examples=["works_on,uses"])]
Kind = Annotated[str, one_of(*KINDS, "conversation", "fact")]
Origin = Annotated[str, one_of(*ORIGINS)]
Scorer = Annotated[str, one_of(*SCORERS)]


class Filters(BaseModel):
    """Any one of several folders, kinds or sources will do; but all tags must be there."""

    folder: list[Folder] = []
    kind: list[Kind] = []
    source: list[str] = []
    tags: list[str] = []
    conversation: list[str] = []
    speaker: list[str] = []
    file: Annotated[list[str], Field(description="Files or directories that an exchange changed.")] = []
    branch: list[str] = []
    category: list[Annotated[str, one_of(*categories.ALL)]] = []
    library: str | None = None
    version: str | None = None
    date_from: When | None = None
    date_to: When | None = None
    min_trust: Annotated[str, one_of(*TRUSTS)] | None = None
    vault: VaultPath | None = None
    at: Annotated[When, Field(description="What was current at this date or time.")] | None = None

    def filters(self) -> scope.Filters:
        given = {name: getattr(self, name) for name in Filters.model_fields}
        given["as_of"] = given.pop("at")
        return cast(scope.Filters, given)


class Listing(Filters):
    limit: Limit = 50
    offset: Offset = 0
