"""The steps of importing other programs' memories and files of rules, all without their secrets."""

import json
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from memex.domain import categories, times
from memex.domain.errors import InvalidInputError, MemexError, NotAllowedError, NotFoundError
from memex.domain.names import AGENT, LOADED_BY, PROJECTS, Actor, digest, source_address
from memex.domain.records import Imported, OtherMemory, Progress
from memex.editors.events import ASSISTANT, USER, Turn
from memex.hooks import mining
from memex.hooks.admission import Router
from memex.ingest import lifecycle, other_memories, projects, writer
from memex.ingest.drafts import Draft, identity_of, make_draft
from memex.ingest.readers import rule_files
from memex.ingest.readers.memory_records import Memory, Store, as_segment
from memex.ingest.readers.rule_files import RuleFile, RuleReader
from memex.runtime import freshness
from memex.runtime.context import Context
from memex.storage.conversations import history
from memex.storage.database import Transaction
from memex.storage.records import sources
from memex.storage.records.sources import SourceRow
from memex.text.secrets import redact

MAX_TAGS, MAX_TAG_LENGTH = 100, 200


class Request(NamedTuple):
    """What the caller of an import chose. `folder` takes the place of the records' own."""

    actor: Actor
    folder: str
    tags: tuple[str, ...]
    encoding: str | None
    llm: bool
    progress: Progress


def import_path(context: Context, path: Path, request: Request) -> Imported | None:
    """Import the store or the rules at a path. Return None for a file that is neither."""
    if not os.path.exists(path):  # noqa: PTH110 (Path would raise for a name too long)
        return None
    if path.is_file() and (file := rule_files.rule_file_at(path)):
        return _import_rules(context, [file], request, None)
    if store := other_memories.read_path(path, request.encoding):
        return import_store(context, store, str(path), request)
    if not path.is_dir():
        return None
    if files := rule_files.rule_files_under(path):
        return _import_rules(context, files, request, path.resolve())
    raise InvalidInputError(
        f"{path} is a directory with no memory or rules to import; to add its documents, use: memex ingest"
    )


def find_stores(context: Context) -> list[OtherMemory]:
    """Return the stores in their usual places that hold anything, or cannot be read."""
    found = []
    for product, path in other_memories.usual_places():
        try:
            store = other_memories.read_path(path, None)
        except MemexError as error:
            found.append(OtherMemory(product=product, path=str(path), records=0, new=0, problem=str(error)))
            continue
        memories = (
            {memory.uri or (memory.conversation, memory.text): memory for memory in store.memories}
            if store
            else {}
        )
        with context.db.read() as tx:
            new = sum(not _is_known(tx, memory) for memory in memories.values())
        if memories:
            found.append(OtherMemory(product=product, path=str(path), records=len(memories), new=new))
    return found


def _is_known(tx: Transaction, memory: Memory) -> bool:
    if not memory.uri:
        return _is_captured(tx, _prompt_draft(memory, "", ()))
    return bool(sources.with_identity(tx, identity_of("", redact(_uri_of(memory), guess=False))))


def import_store(context: Context, store: Store, name: str, request: Request) -> Imported:
    """Store another memory's records at agent trust, each in the project that it belongs to."""
    if not store.memories:
        raise InvalidInputError(
            f"{name} holds no memories" + "".join(f": {why}" for why in store.skipped[:1])
        )
    placer, skipped = _Placer(context, store, request.folder), list(store.skipped)
    drafts: dict[tuple[str, str], Draft] = {}
    excluded = captured = 0
    for memory in store.memories:
        if (folder := placer.folder_of(memory)) is None:
            excluded += 1
            continue
        try:
            draft = _draft_of(memory, store.product, folder, request)
        except InvalidInputError as error:
            skipped.append(f"{redact(memory.uri) or 'a prompt'}: {error}")
            continue
        drafts.pop((draft.identity, draft.text), None)  # A text that was gone back to is the later.
        drafts[draft.identity, draft.text] = draft
    last = {draft.identity: draft for draft in drafts.values()}
    wanted = []
    with context.db.read() as tx:
        for draft in drafts.values():
            if draft.thread and _is_captured(tx, draft):
                captured += 1
            elif last[draft.identity] is draft:
                wanted.append(draft)
            elif not writer.known_source(tx, draft):  # Only a record that is new gets its earlier texts.
                wanted.append(replace(draft, replaced_later=True))
        new = Counter(
            draft.folder
            for draft in wanted
            if not draft.replaced_later and not writer.known_source(tx, draft)
        )
    actor = request.actor._replace(trust=AGENT)
    report = writer.write_all(context.db, wanted, len(wanted), actor, request.llm, request.progress)
    if excluded:
        skipped.append(f"records made in a pause, or in a project that records nothing here: {excluded:,}")
    unplaced = sorted(placer.unplaced & new.keys())
    return replace(
        report,
        product=store.product,
        revised=max(report.revised - sum(draft.replaced_later for draft in wanted), 0),
        unchanged=report.unchanged + captured,
        folders=dict(sorted(new.items())),
        unplaced=unplaced,
        skipped=[*skipped, *report.skipped],
    )


class _Placer:
    """Gives each memory its folder, or excludes it as mining would. `unplaced` has unknown projects'."""

    def __init__(self, context: Context, store: Store, folder: str) -> None:
        self._product, self._folder = store.product, folder
        # A remote caller's projects are not this machine's, and must not learn of them.
        self._finder = other_memories.DirectoryFinder() if context.permissions.local_paths else None
        has_several = len({memory.directory or memory.project for memory in store.memories}) > 1
        self._router = Router(folder or None, target=freshness.hooks_folder(context) if has_several else None)
        self.unplaced: set[str] = set()

    def folder_of(self, memory: Memory) -> str | None:
        if self._finder and (directory := self._finder.directory_of(memory)):
            speaker = ASSISTANT if memory.uri else USER
            turn = Turn(memory.conversation, speaker, memory.text, at=memory.at, directory=directory)
            return self._router.folder_of(turn, {})
        if self._folder or not memory.project:
            return self._folder or memory.folder
        # A project of its own, since in a global folder every other project would recall it.
        self.unplaced.add(folder := f"{PROJECTS}/{self._product}/{as_segment(memory.project) or 'unnamed'}")
        return folder


def _draft_of(memory: Memory, product: str, folder: str, request: Request) -> Draft:
    tags = (product, *request.tags, *(tag for tag in memory.tags[:MAX_TAGS] if len(tag) <= MAX_TAG_LENGTH))
    if not memory.uri:
        return replace(_prompt_draft(memory, folder, tags), metadata={"source": product})
    draft = make_draft(
        memory.text,
        memory.kind,
        folder=folder,
        tags=tags,
        metadata=memory.metadata
        | {"source": product}
        | ({"project": memory.project} if memory.project else {}),
        at=times.to_datetime(memory.at),
        expires_at=memory.expires_at,
        origin="agent-derived",
        uri=_uri_of(memory),
        title=memory.title,
    )
    # Its project may be found only by a later import, which must still know it.
    return replace(draft, category=memory.category, identity_folder=request.folder)


def _uri_of(memory: Memory) -> str:
    """Return a memory's uri. One that is only a hash of its text is told apart by its repository's name."""
    is_by_text = memory.directory and "/" not in memory.uri
    return f"{memory.uri}@{Path(memory.directory).name}" if is_by_text else memory.uri


def _prompt_draft(memory: Memory, folder: str, tags: Sequence[str]) -> Draft:
    """Return a prompt as a hook would store it, so that mining its transcript makes no copy."""
    text = redact(memory.text).strip()[: mining.MAX_PART_LENGTH]
    thread = memory.conversation or "unknown"
    draft = make_draft(
        text,
        "message",
        folder=folder,
        tags=tags,
        at=times.to_datetime(memory.at),
        origin="user-said",
        speaker=USER,
        thread=thread,
        uri=mining.uri_by_words(thread, USER, text),
    )
    return replace(draft, category=memory.category)


def _is_captured(tx: Transaction, prompt: Draft) -> bool:
    """True if a prompt is here already, from its transcript or an import, or was until it was erased."""
    return history.has_said(tx, prompt.thread or "", USER, digest(prompt.text)) or mining.was_erased(
        tx, prompt
    )


def _import_rules(
    context: Context, files: Sequence[RuleFile], request: Request, swept: Path | None
) -> Imported:
    """Make the rules of these files their project's, and retire those that the files no longer have.

    `swept` is the directory of which they are all the files, if any.
    """
    if request.actor.trust == AGENT:
        raise NotAllowedError("only the user can import rules, with: memex import FILE")
    importer, skipped = _RuleImporter(request, swept), []
    for file in files:
        try:
            importer.read(file)
        except (InvalidInputError, NotFoundError) as error:
            skipped.append(str(error))
    drafts = importer.drafts()
    with context.db.read() as tx:
        new = Counter(draft.folder for draft in drafts if not writer.known_source(tx, draft))
    report = writer.write_all(context.db, drafts, len(drafts), request.actor, request.llm, request.progress)
    with context.db.write() as tx:
        retired, returned = importer.follow_files(tx)
    if not (drafts or retired):
        raise InvalidInputError(skipped[0] if skipped else f"{files[0].path} holds no rules")
    return replace(
        report,
        product="rules",
        added=report.added + returned,
        unchanged=report.unchanged - returned,
        retired=retired,
        folders=dict(new),
        skipped=[*skipped, *report.skipped],
    )


class _RuleImporter:
    """Turns files of rules into drafts, and brings the stored rules in step with the files.

    A rule that several files share is one record. Its metadata lists them, and its tags the editors that load
    it by themselves.
    """

    def __init__(self, request: Request, swept: Path | None) -> None:
        self._request, self._swept = request, swept
        self._reader = RuleReader(request.encoding)
        self._drafts: dict[RuleFile, list[Draft]] = {}
        self._uris_in = cache(self._read_uris)

    def read(self, file: RuleFile) -> None:
        """Take in a file's rules. Raises a `MemexError` if it cannot be read."""
        folder, drafts = self._folder_of(file), []
        for position, rule in enumerate(self._reader.rules_in(file)):
            editors = self._reader.editors_loading(file, rule)
            draft = make_draft(
                rule.text,
                "episode",
                folder=folder,
                tags=["rule", *self._request.tags, *(LOADED_BY + name for name in editors)],
                metadata={"source": file.name, "position": position, "reach": rule.reach},
                at=times.to_datetime(rule.at),
                uri=rule.uri,
                title=rule.title,
            )
            drafts.append(replace(draft, category=categories.PREFERENCE))
        self._drafts[file] = drafts

    def drafts(self) -> list[Draft]:
        """Return a draft of each rule, from the first file that has it."""
        unique: dict[str, Draft] = {}
        for draft in chain.from_iterable(self._drafts.values()):
            unique.setdefault(draft.identity, draft)
        return list(unique.values())

    def follow_files(self, tx: Transaction) -> tuple[dict[str, str], int]:
        """Record which files have each rule now. Return those that this retires, and how many come back."""
        holders: dict[str, dict[str, Draft]] = {}
        for file, drafts in self._drafts.items():
            for draft in drafts:
                if source := writer.known_source(tx, draft):
                    holders.setdefault(source.id, {}).setdefault(file.name, draft)
        retired, returned, actor = dict[str, str](), 0, self._request.actor
        for folder, base in {self._folder_of(file): file.base for file in self._drafts}.items():
            names = {file.name for file in self._drafts if self._folder_of(file) == folder}
            for source in sources.imported_rules(tx, [folder]):
                was_held, is_held = self._follow(tx, source, holders.get(source.id, {}), base, names)
                if is_held and not was_held:
                    returned += lifecycle.unretire(tx, source, actor)
                elif was_held and not is_held and not source.superseded_by:
                    # It is not forgotten, so that it returns if a file has it again.
                    lifecycle.retire(tx, source, actor)
                    retired[sources.latest_revision(tx, source).preview] = source_address(source.id)
        return retired, returned

    def _follow(
        self, tx: Transaction, rule: SourceRow, held_by: dict[str, Draft], base: Path, names: set[str]
    ) -> tuple[bool, bool]:
        """Update a rule now that the files `names` are read. Return whether any file had it, and has it."""
        metadata = json.loads(rule.metadata)
        before = list(map(str, metadata.get("files", [metadata.get("source")])))

        def still_has_it(other: Path) -> bool:
            if not other.exists():  # Another clone may have it, unless its whole directory was asked for.
                return not (self._swept and other.is_relative_to(self._swept))
            # It may be a link to a file that was read, or import one.
            uris = None if names.isdisjoint(before) else self._uris_in(other)
            return uris is None or rule.uri in uris

        others = [name for name in before if name not in names and still_has_it(base / name)]
        if held_by:
            metadata |= next(iter(held_by.values())).metadata
            sources.remove_tags(tx, rule.id, starting=LOADED_BY)
            sources.add_tags(tx, rule.id, [tag for draft in held_by.values() for tag in draft.tags])
        metadata["files"] = sorted({*others, *held_by})
        sources.change(tx, rule.id, metadata=json.dumps(metadata, ensure_ascii=False))
        return bool(before), bool(metadata["files"])

    def _read_uris(self, path: Path) -> set[str] | None:
        with suppress(MemexError):
            if file := rule_files.rule_file_at(path):
                return {rule.uri for rule in self._reader.rules_in(file)}
        return None

    def _folder_of(self, file: RuleFile) -> str:
        return self._request.folder or (projects.project_folder(file.root) if file.root else "")
