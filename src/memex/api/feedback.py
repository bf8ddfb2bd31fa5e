"""`kb.feedback`: what the user said about an answer, and what would have been right."""

from collections import Counter

from memex.api import searching, writing
from memex.api.context import Context
from memex.domain import limits
from memex.domain.graph import Feedback
from memex.domain.names import id_in
from memex.domain.records import Progress, no_progress
from memex.domain.scope import Filters
from memex.ingest.drafts import make_draft
from memex.ingest.planning import Intent
from memex.search.request import make_scope
from memex.storage import counts, lookup, sources

_CORRECTION_PREFIX = "\nCorrection: "
_DEFAULT_TOPIC = "general"


class FeedbackLog:
    """The feedback in a knowledge base.

    Any method may raise `InvalidInputError` for a bad argument, and `StorageError` if the database fails.
    """

    def __init__(self, context: Context) -> None:
        self._context = context

    def record(
        self,
        content: str,
        *,
        topic: str | None = None,
        correction: str | None = None,
        folder: str = "",
        trust: str = "user",
        progress: Progress = no_progress,
    ) -> Feedback:
        """Store the feedback `content` on a `topic` in `folder`, and return it.

        `correction` says what is true instead. It ranks above what it corrects, and its statements replace
        those that they contradict. `trust` and `progress` are as for `KnowledgeBase.store`.
        """
        topic = limits.check_label("the topic", topic) or _DEFAULT_TOPIC
        text = limits.check_text("the feedback", content, limits.MEMORY_BYTES)
        metadata = {"topic": topic, "source": self._context.channel}
        if correction and str(correction).strip():
            limits.check_text("the correction", correction, limits.METADATA_BYTES)  # It is kept there too.
            text, metadata["correction"] = text + _CORRECTION_PREFIX + correction, correction
        draft = make_draft(text, "feedback", folder=folder, tags=[topic], context=topic, metadata=metadata)
        actor = self._context.actor(trust)
        return self._describe(
            writing.write(self._context, [draft], actor, Intent.STORE, wait=True, progress=progress).uri
        )

    def search(self, query: str, *, topic: str | None = None, limit: int = 10) -> list[Feedback]:
        """Return the feedback that bears on `query`, on one `topic` or any, best first and up to `limit`."""
        filters: Filters = {"kind": "feedback", "tags": topic}
        return [
            self._describe(hit.uri)
            for hit in searching.search(
                self._context, query, filters, limit=limit, mode="auto", profile=None
            ).results
        ]

    def topics(self) -> dict[str, int]:
        """Return how much feedback there is on each topic, the most first."""
        with self._context.db.read() as tx:
            found = counts.metadata_in(tx, make_scope({"kind": "feedback"}))
        return dict(Counter(str(metadata.get("topic", _DEFAULT_TOPIC)) for metadata in found).most_common())

    def _describe(self, address: str) -> Feedback:
        with self._context.db.read() as tx:
            row = lookup.source_at(tx, address)
            source, text = sources.describe(tx, row), sources.content(tx, row.revision_id)
        correction = source.metadata.get("correction")
        return Feedback(
            id=id_in(source.uri),
            kb_id=self._context.kb_id,
            uri=source.uri,
            topic=str(source.metadata.get("topic", _DEFAULT_TOPIC)),
            content=text.removesuffix(f"{_CORRECTION_PREFIX}{correction}"),
            correction=correction,
            source=str(source.metadata.get("source", "import")),
            created_at=source.created_at,
        )
