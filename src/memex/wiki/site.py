"""The parts of a knowledge base that the work on its wiki needs."""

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
    """The parts of a knowledge base that its wiki needs. `search` returns the best hits for a text."""

    folder: Folder
    db: Database
    settings: Settings
    models: KbModels
    keeper: Keeper
    search: Callable[[str], list[Hit]]
