"""Storing the conversations in saved transcripts."""

import os
from pathlib import Path
from typing import IO, TYPE_CHECKING

from memex.api import freshness
from memex.api.context import Context
from memex.domain import limits
from memex.domain.errors import InvalidInputError, NotFoundError
from memex.domain.journal import Mined
from memex.domain.names import check_folder
from memex.domain.records import Progress
from memex.hooks import diaries

if TYPE_CHECKING:
    from memex.editors.events import Transcript

_SKIP_REASONS = {
    "forgotten": "turns that were forgotten",
    "excluded": "turns said in a pause, or in a project that records nothing here",
    "damaged": "lines that are not JSON in UTF-8",
}


def find_transcripts(
    given: str | os.PathLike[str] | IO[bytes] | None, encoding: str | None
) -> "tuple[list[Transcript], str | None]":
    """Return the transcripts at a path, in a stream or text, or for None in the editors' histories.

    The encoding to read them in is returned too. It is None for text that was given as a string.
    """
    from memex.editors.transcripts import finding

    if given is None:
        if not (found := finding.of_local_editors()):
            raise NotFoundError("no editor has a history here; name a PATH instead")
        return found, encoding
    if isinstance(given, os.PathLike):
        return finding.at(Path(given)), encoding
    data = given.read() if hasattr(given, "read") else given
    if not isinstance(data, bytes):
        data, encoding = limits.check_text("the transcript", data, limits.DOCUMENT_BYTES).encode(), None
    return finding.in_memory(data, "the transcript"), encoding


def mine_transcripts(
    context: Context,
    transcripts: "list[Transcript]",
    folder: str | None,
    encoding: str | None,
    llm: bool,
    progress: Progress,
    is_everything: bool,
) -> Mined:
    """Store the turns of the transcripts and update their diaries. One that cannot be read is skipped.

    `is_everything` says that they are all the editors' histories, of which only this knowledge base's
    projects are stored.
    """
    from memex.hooks.mining import Miner
    from memex.hooks.routing import Router

    chosen, skipped, done = None if folder is None else check_folder(folder), [], 0
    total = sum(transcript.size for transcript in transcripts)
    router = Router(chosen, target=freshness.hooks_folder(context) if is_everything else None)
    folder_of = router.folder_of if context.permissions.local_paths else router.folder_of_foreign

    def report(offset: int) -> None:
        progress("Mining", min(done + offset, total), total)

    miner = Miner(context.db, context.channel, folder_of, llm=llm)
    for transcript in transcripts:
        try:
            miner.mine(transcript, encoding=encoding, on_batch=report)
        except InvalidInputError as error:
            skipped.append(str(error) if transcript.name in str(error) else f"{transcript.name}: {error}")
        except OSError as error:
            skipped.append(f"cannot read {transcript.name}: {error.strerror}")
        done += transcript.size
        report(0)
    for thread in sorted(miner.threads):
        diaries.keep(context.db, context.channel, thread)
    if len(skipped) == len(transcripts):
        raise InvalidInputError(skipped[0] if skipped else "no transcripts were found there")
    counted = [
        f"{why}: {miner.outcomes[name]:,}" for name, why in _SKIP_REASONS.items() if miner.outcomes[name]
    ]
    return Mined(
        transcripts=len(transcripts) - len(skipped),
        turns=miner.outcomes["added"] + miner.outcomes["revised"],
        unchanged=miner.outcomes["unchanged"],
        memories=dict(miner.memories),
        skipped=skipped + counted,
        unplaced=router.unplaced,
    )
