"""What a person who browses a knowledge base needs besides the public classes. None of this is public.

Nothing here writes, and no call costs more as more is stored.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from memex.api.knowledge_base import KnowledgeBase, context_of
from memex.domain.names import id_in, source_address
from memex.domain.records import Source
from memex.domain.vaults import PresentNote
from memex.storage.files import vaults
from memex.storage.records import links
from memex.text.tokens import one_line_preview
from memex.vault import queries


class Browsing:
    """One knowledge base, as a browser reads it."""

    def __init__(self, kb: KnowledgeBase) -> None:
        self._context = context_of(kb)

    def note(self, uri: str) -> PresentNote | None:
        """Return the note with this source address as its file is now, or None if it is no vault's note."""
        with self._context.db.read() as tx:
            return next(iter(queries.present_notes(tx, [id_in(uri)])), None)

    def as_they_are_now(self, sources: Sequence[Source]) -> list[Source]:
        """Return these sources with the present title and preview of each note, and without deleted notes."""
        with self._context.db.read() as tx:
            ids = [id_in(source.uri) for source in sources if source.kind == "note"]
            changed = {note.uri: note for note in queries.present_notes(tx, ids) if note.state != "indexed"}
        return [
            replace(source, title=note.title, preview=one_line_preview(note.text)) if note else source
            for source in sources
            if not (note := changed.get(source.uri)) or note.state != "deleted"
        ]

    def backlinks(self, uri: str) -> dict[str, str]:
        """Return the path of every note that links to this one, by its address."""
        with self._context.db.read() as tx:
            origins = links.origins_of(tx, source_address(id_in(uri)), links.WIKILINK)
            return queries.still_linking(tx, list(map(id_in, origins)), id_in(uri))

    def notes_linked(self, targets: Iterable[str], uri: str | None = None) -> dict[str, str | None]:
        """Return the address that each link leads to: None for an attachment, and no entry if it is broken.

        The links are those of the note at `uri`, or else of a text at the top of the first vault.
        """
        with self._context.db.read() as tx:
            origins = [(row.vault_id, row.path) for row in vaults.files_of(tx, [id_in(uri)] if uri else [])]
            origins += [(vault.id, "") for vault in vaults.get_all(tx)]
            return queries.addresses_of(tx, list(targets), *origins[0]) if origins else {}
