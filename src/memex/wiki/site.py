"""What the work on one wiki needs of its knowledge base."""

from collections.abc import Callable
from dataclasses import dataclass

from memex.domain.results import Hit
from memex.domain.settings import Settings
from memex.models.kb_models import KbModels
from memex.storage.database import Database
from memex.vault.keeping import Keeper
from memex.wiki.folder import Folder


@dataclass(frozen=True, kw_only=True)
class Site:
    """`search` gives the pages and sources that bear on a text, best first."""

    folder: Folder
    db: Database
    settings: Settings
    models: KbModels
    keeper: Keeper
    search: Callable[[str], list[Hit]]
