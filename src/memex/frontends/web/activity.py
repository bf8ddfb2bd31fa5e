"""The pages on what agents were told and have kept: the overview, the inbox, conversations and recalls."""

from datetime import date, timedelta
from functools import partial

from starlette.responses import Response

from memex.api.activity import Activity
from memex.domain.names import check_folder
from memex.editors import catalog
from memex.frontends import wording
from memex.frontends.actions import ANSWERS
from memex.frontends.web.views import Visit

MAX_QUESTIONS = 100
_LATEST_WRITES, _RULES = 6, 12
_CONVERSATIONS_A_PAGE, _TURNS_A_PAGE, _RECALLS_A_PAGE = 20, 200, 25
_DAYS_CHARTED = 30
# These are the same for every candidate, so they do not say why this one was given.
_SIGNALS_OF_ANY_RECORD = ("base", "size", "question", "prompt_length", "opening", "on_a_branch")


def overview_page(visit: Visit) -> Response:
    """Show one project, by default the one that was written to last. `/` stands for no project."""
    kb, activity = visit.kb, Activity(visit.kb)
    projects = activity.projects()
    project = check_folder(visit.text("project") or activity.latest_project(projects))
    editor = visit.text("editor") or catalog.NAMES[0]
    return visit.render(
        "overview",
        info=kb.info(),
        projects=projects,
        project=project,
        brief=kb.journal.brief(project, editor=editor),
        editors=[known for known in catalog.editors() if known.has_transcripts or known.name == editor],
        editor=editor,
        rules=activity.rules(project, _RULES + 1),
        rules_shown=_RULES,
        writes=activity.latest_writes(project, _LATEST_WRITES),
        waiting=len(kb.review.inbox(limit=MAX_QUESTIONS)),
        max_waiting=MAX_QUESTIONS,
        unstored=activity.unstored(),
    )


def inbox_page(visit: Visit) -> Response:
    questions, activity = visit.kb.review.inbox(limit=MAX_QUESTIONS + 1), Activity(visit.kb)
    return visit.render(
        "inbox",
        questions=questions[:MAX_QUESTIONS],
        answers=ANSWERS,
        has_more=len(questions) > MAX_QUESTIONS,
        written=activity.last_write,
        unstored=activity.unstored(),
    )


def conversations_page(visit: Visit) -> Response:
    activity = Activity(visit.kb)
    folder, branch, file = map(visit.text, ("folder", "branch", "file"))
    fetch = partial(visit.kb.journal.conversations, folder=folder, branch=branch, file=file)
    listing = visit.listing(fetch, size=_CONVERSATIONS_A_PAGE)
    return visit.render(
        "conversations", listing=listing, projects=activity.projects(), unstored=activity.unstored()
    )


def conversation_page(visit: Visit) -> Response:
    activity, thread = Activity(visit.kb), visit.text("id") or ""
    return visit.render(
        "conversation",
        thread=thread,
        transcript=activity.transcript(thread),
        listing=visit.listing(partial(activity.turns, thread), size=_TURNS_A_PAGE),
        tokens=activity.tokens_by_day(thread),
    )


def recalls_page(visit: Visit) -> Response:
    activity, thread = Activity(visit.kb), visit.text("conversation")
    fetch = partial(visit.kb.journal.recalls, conversation=thread, silent=not visit.text("given"))
    listing = visit.listing(fetch, size=_RECALLS_A_PAGE)
    return visit.render(
        "recalls",
        listing=listing,
        stored=activity.stored_among({recall.conversation for recall in listing.rows}),
        days=_last_days(activity.tokens_by_day(thread)),
        signals=wording.SPEAKING_SIGNALS,
        of_any_record=_SIGNALS_OF_ANY_RECORD,
        unstored=activity.unstored(),
    )


def _last_days(tokens: dict[date, int]) -> list[tuple[date, int]]:
    """Return each of the days up to the last that has an entry, quiet ones too."""
    last = max(tokens, default=None)
    days = [last - timedelta(days=back) for back in reversed(range(_DAYS_CHARTED))] if last else []
    return [(day, tokens.get(day, 0)) for day in days]
