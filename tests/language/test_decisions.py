import pytest

from memex.language import decisions


def kept(said):
    return [takeaway.statement for takeaway in decisions.takeaways(said, "user", 0)]


@pytest.mark.parametrize(
    "said",
    [
        "make sure to always use the logger instead of console.log",
        "i told you already, do not add trailers to commit messages",
        "Please not use unwrap in library code, return Result instead",
        "stop adding comments that only repeat the code",
        "when you add an endpoint, also update openapi.yaml",
        "no default exports in this codebase",
        "all timestamps in the api should be UTC",
        "every public function needs a docstring",
        "tests shouldn't hit the network",
        "the worker must not talk to the database directly, it goes through the api",
        "business logic belongs in services, not in the route handlers",
        "we only support postgres",
        "I don't want any runtime dependencies in the core package",
        "never run the seed script against prod",
    ],
)
def test_a_plain_rule_is_kept(said):
    assert kept(said) == [said]


@pytest.mark.parametrize(
    "said",
    [
        # Symptoms
        "Always fails on the third run",
        "never seen this error before",
        "users should get an email but nothing arrives",
        "we use react 18 and I get a hydration error",
        "we don't get the error anymore",
        "logs should be in /var/log/app",
        # Chores of the day
        "don't run tests, I'll do it myself",
        "let's remove the debug logging",
        "let's switch to main and pull",
        "lets move on to the next task",
        "I moved the file to src/utils",
        "we should check every caller",
        "we used to deploy with heroku",
        "do we use axios or fetch",
        # Unclear by themselves
        "that should never happen",
        "we should change it to never be strict",
        "let's split this into two commits since the rename is noisy",
        "when it happens, always restart the worker",
        "I like the blue one better",
        # Another's words
        "the docs say you should never call block_on inside a runtime",
        "Consider using a context manager. Handles should always be released.",
        "You are a senior reviewer. Always answer in JSON.",
        "Bot review\n\nAvoid logging tokens.",
        "## Acceptance criteria\n- Links should expire after 1 hour",
        "We prefer squashed commits in this repo.\n\n^ do that",
    ],
)
def test_what_only_sounds_like_a_rule_is_not_kept(said):
    assert kept(said) == []


def test_an_opening_that_needs_the_conversation_is_left_out():
    assert kept("no, that is wrong, only the scheduler should write to the queue") == [
        "only the scheduler should write to the queue"
    ]


def test_a_deliberate_memory_has_its_category_even_if_it_would_not_be_mined():
    assert decisions.category_of("I prefer the second approach to retries") == "preference"
