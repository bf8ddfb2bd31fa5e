"""Parameters that several routes take."""

from typing import TYPE_CHECKING, Annotated, Any, cast

from pydantic import BaseModel, Field, GetPydanticSchema, create_model
from pydantic_core import core_schema

from memex.domain import limits, scope
from memex.domain.names import ORIGINS, SCORERS


def one_of(*words: str) -> Any:
    """Return an annotation that allows only these words, like a `Literal` built at run time."""
    return GetPydanticSchema(lambda _type, _handler: core_schema.literal_schema(list(words)))


def between(lowest: int, highest: int) -> Any:
    return Field(ge=lowest, le=highest)


Limit = Annotated[int, between(1, limits.MAX_RESULTS)]
Offset = Annotated[int, between(0, 2**31)]
Budget = Annotated[int, between(1, 2**31)]
Hops = Annotated[int, between(0, limits.MAX_HOPS)]
Fraction = Annotated[float, between(0, 1)]
Text = Annotated[str, Field(min_length=1)]
Labels = Annotated[list[str], Field(default_factory=list)]
When = Annotated[str, Field(description="A date or an RFC 3339 time.", examples=["2026-03-01"])]
Folder = Annotated[str, Field(description="A slash path.", examples=["work/api"])]
Uri = Annotated[Text, Field(description="A memo:// address, an id, or a source's own uri.")]
VaultPath = Annotated[str, Field(description="An attached vault's path, exactly as it is listed.")]
EdgeTypes = Annotated[str, Field(description="Joined by commas.", examples=["works_on,uses"])]
Origin = Annotated[str, one_of(*ORIGINS)]
Scorer = Annotated[str, one_of(*SCORERS)]


def _filter_field(spec: scope.FilterSpec, parameter: scope.FilterParameter) -> tuple[Any, Any]:
    """Return the type and default of a filter's parameter."""
    kind: Any = Annotated[str, one_of(*spec.choices)] if spec.choices else str
    described = Field(
        description=parameter.description, examples=[parameter.example] if parameter.example else None
    )
    if spec.type != "texts" or parameter.single:
        return Annotated[kind, described] | None, None
    # An example is of one value, so it and its description go on the list's items.
    return (list[Annotated[kind, described]] if parameter.example else Annotated[list[kind], described]), []


_FILTER_NAMES = {spec.http.name or spec.name: spec.name for spec in scope.FILTERS if spec.http}
_FILTER_FIELDS: dict[str, Any] = {
    spec.http.name or spec.name: _filter_field(spec, spec.http) for spec in scope.FILTERS if spec.http
}
if TYPE_CHECKING:
    _FilterFields = BaseModel
else:
    _FilterFields = create_model("FilterFields", **_FILTER_FIELDS)


class Filters(_FilterFields):
    """Any one of several folders, kinds or sources will do; but all tags must be there."""

    def filters(self) -> scope.Filters:
        """Return the filters under the names that the engine takes."""
        return cast(scope.Filters, {name: getattr(self, field) for field, name in _FILTER_NAMES.items()})


class Listing(Filters):
    limit: Limit = 50
    offset: Offset = 0
