"""Questions of several hops, composed from a set of single statements and their replacements."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from operator import eq

from benchmarks.sets import Answers, Question, Sets, ask

_QUESTION_WORDS = re.compile(
    r"^(?:(?:who|what|which|where)(?: is| was| did| does)?(?: the)? )", re.IGNORECASE
)


def ask_chains(sets: Sets, hops: int, profile: str = "default") -> Answers:
    """The knowledge base holds only the current statements."""
    questions, records = sets.questions("updates"), sets.records("updates")
    current = {uri for each in questions for uri in each.relevant}
    kb = sets.kb("chains", [record for record in records if record["uri"] in current])
    chains = _compose(questions, {record["uri"]: record["text"] for record in records}, hops)
    return ask(kb, chains, profile=profile)


def _compose(questions: Sequence[Question], texts: dict[str, str], hops: int) -> list[Question]:
    """Where one answer is what another question asks about, the first question takes its place there."""
    answers = {each.text: _answer(texts[each.relevant[0]], texts[each.outdated[0]]) for each in questions}
    about = {
        name: [
            each
            for each in questions
            if re.search(rf"(?<![A-Z]\w\w) {re.escape(name)}\b(?! [A-Z])", each.text)
        ]
        for name in set(answers.values())
        if name[:1].isupper()
    }

    def extend(chain: Question, name: str) -> Iterator[Question]:
        if len(chain.relevant) == hops:
            yield chain
            return
        for step in about.get(name, ()):
            if step.relevant[0] not in chain.relevant:
                described = "the " + _QUESTION_WORDS.sub("", chain.text).rstrip("?")
                longer = Question(step.text.replace(name, described), chain.relevant + step.relevant)
                yield from extend(longer, answers[step.text])

    chains = (
        next(extend(Question(each.text, each.relevant), answers[each.text]), None) for each in questions
    )
    return list(filter(None, chains))


def _answer(statement: str, replaced: str) -> str:
    words = statement.rstrip(".").split()
    return " ".join(words[sum(takewhile(bool, map(eq, words, replaced.split()))) :])
