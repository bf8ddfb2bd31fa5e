"""A knowledge base, written out."""

import os
from dataclasses import replace
from pathlib import Path

from memex.api import freshness
from memex.api.context import Context
from memex.domain.vaults import Exported
from memex.domain.vocabulary import choose
from memex.storage import properties, vaults
from memex.vault import attaching, publishing
from memex.vault.exporting import Exporter

FORMATS = ("markdown",)


def export(context: Context, path: str | os.PathLike[str], form: str) -> Exported:
    choose("format", form, FORMATS)
    root = Path(attaching.real_path(path))
    scope, caught = freshness.scope(context, {})
    # A vault that the export lands in has its notes already, and would otherwise be fed its own export.
    around = [vault for vault in caught.vaults if root.is_relative_to(vault.path)]
    with context.db.read() as tx:
        there = {
            Path(vault.path, row.path): row for vault in around for row in vaults.all_files(tx, vault.id)
        }
        scope = replace(scope, exclude_ids=tuple(row.source_id for row in there.values() if row.source_id))
        neighbours = [row.path for file, row in there.items() if not file.is_relative_to(root / "Entities")]
        exporter = Exporter(tx, context.kb_id, scope, neighbours)
        owner = f"{context.kb_id} {properties.get_all(tx)['created_at']}"  # Many are called "default".
        return publishing.publish(root, owner, exporter.files())
