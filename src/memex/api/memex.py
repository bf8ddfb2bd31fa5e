"""A folder or a PostgreSQL database of knowledge bases."""

import os
from functools import cached_property
from typing import TYPE_CHECKING, Self

from memex.api.chores import BackgroundWork
from memex.api.instance import Runtime
from memex.api.tokens import Tokens
from memex.domain import limits, settings
from memex.domain.errors import AlreadyExistsError
from memex.domain.records import Progress, no_progress
from memex.domain.reports import Check, KnowledgeBaseInfo, ModelInfo
from memex.domain.settings import Settings
from memex.models import naming
from memex.models.cache import ModelCache

# The engine is imported with the first knowledge base, so that a server can greet its client before that.
if TYPE_CHECKING:
    from memex.api.context import Context
    from memex.api.knowledge_base import KnowledgeBase
    from memex.api.wikis import Wikis


def open(db: str | os.PathLike[str] | None = None) -> "Memex":
    """The knowledge bases at `db`, a folder or a `postgresql://` URL; by default the settings say where."""
    return Memex(settings.load(db=None if db is None else os.fspath(db)), channel="python")


class Memex:
    """Get one from `memex.open`, and close it or use it in a `with` block."""

    def __init__(
        self,
        chosen: Settings,
        *,
        channel: str,
        serving: bool = False,
        busy_seconds: float | None = None,
        read_only: bool = False,
    ) -> None:
        """With `read_only`, writes are refused and reads record nothing: no use, query or reindexing."""
        self._settings = chosen
        self._runtime = Runtime(
            chosen, channel=channel, serving=serving, busy_seconds=busy_seconds, read_only=read_only
        )
        self._models = ModelCache(chosen)
        self._background = BackgroundWork(self._runtime, _run_upkeep) if serving else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def tokens(self) -> Tokens:
        """The bearer tokens of `memex serve`."""
        return Tokens(self._runtime)

    @property
    def wikis(self) -> "Wikis":
        """The knowledge bases whose pages an agent maintains."""
        from memex.api.wikis import Wikis

        return Wikis(self._runtime)

    def kb(self, kb_id: str | None = None) -> "KnowledgeBase":
        """A knowledge base, by default the one in the settings. Only `default` is made on first use."""
        from memex.api.knowledge_base import KnowledgeBase

        return KnowledgeBase(self._runtime.open(self._settings.kb if kb_id is None else kb_id), self._runtime)

    def create_kb(
        self,
        kb_id: str,
        *,
        name: str | None = None,
        description: str | None = None,
        model: str | None = None,
        llm: str | None = None,
        model_url: str | None = None,
        llm_url: str | None = None,
    ) -> "KnowledgeBase":
        """`model` embeds and `llm` extracts. Each is `provider/model`, at its URL or the provider's own."""
        from memex.api import choosing
        from memex.text.secrets import redact_json

        created = self._runtime.create(
            kb_id,
            model=naming.embedder(model or self._settings.model, model_url),
            llm=choosing.llm_name(llm, llm_url),
            name=redact_json(limits.check_label("the name", name)),
            description=redact_json(limits.check_label("the description", description)),
        )
        if not created:
            raise AlreadyExistsError(
                f"the knowledge base {self._runtime.library.find(kb_id)!r} already exists"
            )
        return self.kb(kb_id)

    def list_kbs(self) -> list[KnowledgeBaseInfo]:
        return [self.kb(kb_id).info() for kb_id in self._runtime.library.ids()]

    def list_kb_ids(self) -> list[str]:
        """Without opening any, so that one damaged file does not hide the rest."""
        return self._runtime.library.ids()

    def delete_kb(self, kb_id: str, *, trash: bool = False) -> None:
        """Erase a knowledge base with its keys and automatic backups, or move them all to the trash.

        Erasing an id that is only in the trash erases it there. A wiki's files go with it.
        """
        self._runtime.delete(kb_id, "trash" if trash else "erase")

    def doctor(
        self, kb_id: str | None = None, *, repair: bool = False, progress: Progress = no_progress
    ) -> list[Check]:
        """Like `KnowledgeBase.doctor`, but also for one that is too damaged to open."""
        from memex.api import doctor

        return doctor.examine(self._runtime, self._settings.kb if kb_id is None else kb_id, repair, progress)

    def list_trash(self) -> list[str]:
        """The ids that `restore_kb` takes."""
        return self._runtime.library.trashed_ids()

    def restore_kb(self, kb_id: str, *, new_id: str | None = None) -> "KnowledgeBase":
        """Bring a knowledge base back from the trash, under `new_id` if its own has been taken since."""
        self._runtime.restore(kb_id, new_id)
        return self.kb(new_id or kb_id)

    def list_models(self) -> list[ModelInfo]:
        return self._models.known()

    def pull_model(self, name: str | None = None, *, progress: Progress = no_progress) -> ModelInfo:
        """Download a model unless it is cached, by default the one for new knowledge bases."""
        name = naming.any_model(name or self._settings.model)
        return self._models.pull(name, progress) if naming.is_local(name) else naming.describe(name)

    def close(self) -> None:
        if self._background:
            self._background.stop()
        self._runtime.close()


def runtime_of(mx: Memex) -> Runtime:
    """Return the runtime behind a `Memex`, for the rest of `api`. An attribute would make it public."""
    return mx._runtime


def _run_upkeep(context: "Context") -> None:
    from memex.api.upkeep import run_if_due

    run_if_due(context)
