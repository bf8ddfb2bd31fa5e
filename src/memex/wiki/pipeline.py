"""Run one of a wiki's jobs, from its request to its changes."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import NamedTuple

from memex.domain import times
from memex.domain.errors import BusyError, InvalidInputError
from memex.domain.names import AGENT, USER, Actor
from memex.domain.vaults import Finding, PageChange, Usage
from memex.storage.files import wikis
from memex.storage.files.wikis import WikiJobRow
from memex.text.secrets import redact
from memex.vault.links import fold_path, folder_of
from memex.wiki import agent, builtin, claims, claude, directory, lifecycle, sources, validation
from memex.wiki import pages as wiki_pages
from memex.wiki.agent import Task, Work
from memex.wiki.directory import ANSWERS, SCHEMA, JobError, WikiContext, normalised, template
from memex.wiki.pages import Page, Pages, is_page, link_to, slug

_CHANNEL = "wiki"
_MAX_REPORT_CHARACTERS = 20_000


class _Outcome(NamedTuple):
    """What a job produced. If `written` is None, it changes no file, not even the log."""

    written: dict[str, str] | None
    answer: str | None
    findings: Sequence[Finding] = ()


def run(site: WikiContext, number: int) -> None:
    """Run a job, and apply its changes unless they are held for review.

    It is safe to run twice: a job whose worker died goes on from its last phase. The queue already gives out
    one job at a time, but the lock also keeps out a worker that has lost its lease.
    """
    with site.folder.locked("job"):
        if (row := _load_job(site, number)).phase == "open":
            try:
                _Job(site, row).stage()
            except OSError as error:  # The queue would otherwise run the agent again, and fail again.
                raise JobError(f"cannot use {error.filename or 'a file'}: {error.strerror}") from error
        if _load_job(site, number).phase == "staged":
            try:
                lifecycle.apply(site, number, Actor(_CHANNEL, AGENT))
            except JobError:
                with site.db.write() as tx:  # A retry must start from the wiki as it is by then.
                    wikis.put_changes(tx, row, [])
                    wikis.change(tx, row, phase="open")
                raise


def require_runner(site: WikiContext) -> None:
    """Raise unless the wiki has an agent that can run here."""
    runner = agent.chosen_runner(site).runner
    if runner is None:
        raise JobError(agent.no_runner_message(site.folder))
    if runner == agent.CLAUDE:
        claude.prepare(site)


def _load_job(site: WikiContext, number: int) -> WikiJobRow:
    with site.db.read() as tx:
        return lifecycle.require_job(tx, number)


class _Job:
    """One run of an ingest, a query or a lint, on a snapshot of the pages."""

    def __init__(self, site: WikiContext, row: WikiJobRow) -> None:
        self._site, self._row, self._choice = site, row, agent.chosen_runner(site)
        with site.folder.locked("files"):
            directory.recover(site)
            self._pages = Pages.read(site.folder.pages)
        self._places = claims.Places(site.folder)
        waiting = set(sources.pending(site))
        self._sources: list[str] = [path for path in json.loads(row.sources) if path in waiting]

    def stage(self) -> None:
        """Do the work, and record it. The wiki's files are not touched yet."""
        row, before = self._row, self._pages.texts
        outcome = {"ingest": self._ingest, "query": self._query, "lint": self._lint}[row.kind]()
        after = self._pages.changed(outcome.written or {})
        changes = [
            PageChange(
                path=path, before=before.get(path), after=text, sources=self._sources_behind(after, path)
            )
            for path, text in (outcome.written or {}).items()
            if text != before.get(path)
        ]
        next_phase = "review" if row.review and changes else "staged"
        with self._site.db.write() as tx:
            wikis.put_changes(tx, row, changes)
            wikis.change(
                tx,
                row,
                phase="completed" if outcome.written is None else next_phase,
                sources=json.dumps(self._sources) if self._sources else row.sources,
                answer=outcome.answer,
                findings=json.dumps([asdict(finding) for finding in outcome.findings]),
                completed_at=times.now(),
            )

    def _ingest(self) -> _Outcome:
        site, pages = self._site, self._pages
        if gone := [path for path in json.loads(self._row.sources) if path not in pages.names]:
            raise JobError(f"the source {gone[0]} is gone")
        if not self._sources:
            return _Outcome(None, "Nothing new: the wiki has taken these sources in already.")
        sources.register(site, self._sources, Actor(_CHANNEL, USER))
        readable, findings = self._readable_sources()
        index = wiki_pages.render_index(pages)
        work = self._ask(pages, index, agent.ingest_prompt(site, pages, index, readable))
        written, restored = self._post_process(pages, work.written)
        uncited = validation.uncited_sources(pages.changed(written), written, readable)
        findings += [Finding(kind="pending", path=path, detail="no page cites it yet") for path in uncited]
        findings += self._claim_findings(written, written)
        return _Outcome(written, _report(work), findings + restored)

    def _query(self) -> _Outcome:
        pages, index, question = self._pages, wiki_pages.render_index(self._pages), self._row.question or ""
        work = self._ask(pages, index, agent.query_prompt(self._site, pages, index, question))
        answer = redact(normalised(work.answer)).strip()
        if not self._row.save:
            return _Outcome(None, answer)
        if not pages.reached(Page("answer", answer)):
            return _Outcome(None, answer, [Finding(kind="not_saved", path="", detail="it cites nothing")])
        written, _ = self._post_process(pages, _answer_page(pages, question, answer))
        return _Outcome(written, answer)

    def _lint(self) -> _Outcome:
        site, answer = self._site, None
        written, findings = validation.repair(self._pages)
        pages = self._pages.changed(written)
        if self._choice.runner and pages.paths():
            index = wiki_pages.render_index(pages)
            work = self._ask(pages, index, agent.lint_prompt(site, pages, index, self._faults(written)))
            more, restored = self._post_process(pages, work.written)
            written, findings, answer = written | more, findings + restored, _report(work)
        return _Outcome(written, answer, findings + self._faults(written))

    def _faults(self, written: Mapping[str, str]) -> list[Finding]:
        """Return all that lint would find in the wiki with these texts."""
        after = self._pages.changed(written)
        return self._claim_findings(written, after.paths()) + validation.lint_wiki(
            self._site, after, self._places
        )

    def _claim_findings(self, written: Mapping[str, str], paths: Iterable[str]) -> list[Finding]:
        """Return the contradictions that these pages flag, then the claims that jobs left without a citation.

        A person's remark needs none, and an answer is checked as a whole.
        """
        before, after = self._pages.texts, self._pages.changed(written)
        pages = [after.page(path) for path in paths if is_page(path)]
        findings = [
            Finding(kind="contradiction", path=page.path, detail=text)
            for page in pages
            for text in page.contradictions
        ]
        for page in pages:
            if folder_of(page.path) != ANSWERS and (uncited := claims.uncited(page.text)):
                with self._site.db.read() as tx:
                    history = [change for _, change in wikis.applied_to(tx, [page.path])]
                history.append(PageChange(path=page.path, before=before.get(page.path), after=page.text))
                by_jobs = lifecycle.lines_by_jobs(history)
                if uncited := [claim for claim in uncited if claim.partition("\n")[0].strip() in by_jobs]:
                    detail = f"no source is cited for {claims.quoted(uncited)}"
                    findings.append(Finding(kind="uncited_claim", path=page.path, detail=detail))
        return findings

    def _readable_sources(self) -> tuple[list[str], list[Finding]]:
        """Return the sources that the runner can read, and a finding for each of the others.

        The built-in runner reads only text. What it cannot read stays pending, and holds up nothing.
        """
        unreadable = {}
        for path in self._sources if self._choice.runner == agent.BUILT_IN else ():
            try:
                sources.text_of(self._site.folder, path)
            except InvalidInputError as error:
                unreadable[path] = str(error)
        if len(unreadable) == len(self._sources):
            raise JobError(f"the built-in runner reads only text: {unreadable[self._sources[0]]}")
        findings = [Finding(kind="pending", path=path, detail=why) for path, why in unreadable.items()]
        return [path for path in self._sources if path not in unreadable], findings

    def _ask(self, pages: Pages, index: str, request: str) -> Work:
        """Give a request to the wiki's agent, and return its work."""
        site, kind, (runner, model) = self._site, self._row.kind, self._choice
        if SCHEMA in pages.names and SCHEMA not in pages.texts:
            raise JobError(f"{SCHEMA} cannot be read: {validation.UNREADABLE}")
        task = Task(
            rules=agent.rules_prompt(site, writes=kind != "query"),
            request=request,
            pages=pages,
            index=index,
            writes=kind != "query",
            looks_outside=kind == "ingest",
            problems=partial(self._problems, pages),
            report=self._record_usage,
        )
        if runner == agent.CLAUDE:
            return claude.run(site, task, model)
        if model:
            return builtin.run(site, task, model)
        raise JobError(agent.no_runner_message(site.folder))

    def _record_usage(self, usage: Usage) -> None:
        with suppress(BusyError), self._site.db.write() as tx:  # No reason to lose the agent's work.
            wikis.put_usage(tx, self._row, usage)

    def _problems(self, pages: Pages, written: Mapping[str, str], answer: str) -> list[str]:
        """Return why an agent's work cannot be accepted."""
        if self._row.kind == "query":
            changed = [f"it changed {path}, but a query may only read" for path in written]
            return changed or validation.answer_problems(pages, answer, self._places)
        written = _with_links_repaired(pages, written)
        after = pages.changed(written)
        if found := validation.page_problems(pages, after, written, self._places):
            return found
        if self._sources and validation.uncited_sources(after, written, self._sources) == self._sources:
            return [f"no page cites {link_to(self._sources[0])}"]
        return []

    def _post_process(self, pages: Pages, written: dict[str, str]) -> tuple[dict[str, str], list[Finding]]:
        """Put hand-written lines back, repair misspelt links, and make related pages link back."""
        with self._site.db.read() as tx:
            history = [change for _, change in wikis.applied_to(tx, written)]
        history.append(PageChange(path=SCHEMA, before=None, after=template("schema.md")))
        written, findings = _with_links_repaired(pages, written), []
        for path in [path for path in written if path in pages.texts and path.endswith(".md")]:
            by_jobs = lifecycle.lines_by_jobs(change for change in history if change.path == path)
            written[path], restored = lifecycle.keep_hand_written(pages.page(path), written[path], by_jobs)
            if restored:
                detail = f"the agent dropped {restored} of its hand-written lines, which were put back"
                findings.append(Finding(kind="hand_written", path=path, detail=detail, repaired=True))
        after, edited = pages.changed(written), list(filter(is_page, written))
        mirrored, _ = validation.add_backlinks(
            after, dict.fromkeys([*edited, *_no_longer_related(pages, after, edited)])
        )
        return written | mirrored, findings

    def _sources_behind(self, after: Pages, path: str) -> list[str]:
        """Return the job's sources that a page cites, or all if it cites none, as when it only links back."""
        cited = after.cited(after.page(path)) if self._sources else []
        return [source for source in self._sources if source in cited] or self._sources


def _with_links_repaired(pages: Pages, written: Mapping[str, str]) -> dict[str, str]:
    repaired, _ = validation.repair_links(pages.changed(written), filter(is_page, written))
    return {**written, **repaired}


def _no_longer_related(before: Pages, after: Pages, edited: Sequence[str]) -> Iterator[str]:
    """Yield the pages that an edited one no longer names as related, though they may still name it."""
    for path in (path for path in edited if path in before.texts):
        yield from sorted(set(before.related(before.page(path))) - set(after.related(after.page(path))))


def _report(work: Work) -> str | None:
    """Return the agent's reply, shortened and without secrets."""
    return redact(work.answer[:_MAX_REPORT_CHARACTERS]).strip() or None


def _answer_page(pages: Pages, question: str, answer: str) -> dict[str, str]:
    """Return an answer as a new page, by its path.

    It cites the sources behind the claims that it rests on, so that lint notices when one changes.
    """
    stem, taken = f"{ANSWERS}/{slug(question) or 'answer'}", set(map(fold_path, pages.names))
    path, number = f"{stem}.md", 1
    while fold_path(path) in taken:
        number += 1
        path = f"{stem}-{number}.md"
    related = [pages.page(linked) for linked in pages.linked(Page(path, answer))]
    parts = [f"# {wiki_pages.plain_text(question)}", answer]
    if cited := claims.supporting_sources(pages, answer):
        parts += ["## Sources", "\n".join(f"- {link_to(source)}" for source in cited)]
    parts += ["## Related", "\n".join(f"- {link_to(page.path, page.title)}" for page in related)]
    return {path: "\n\n".join(parts).strip() + "\n"}
