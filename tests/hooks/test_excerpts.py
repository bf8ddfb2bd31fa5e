import pytest

from memex.hooks.reminders import excerpt, exchange_item

REPORT = (
    """Done! Here's a summary:

## Summary

The importer now reads the glaze list in one pass.

```python
def read(path): ...
```

"""
    + "The other modules were left as they were. " * 4
    + """

**Cause:**
- Cobalt rows had a trailing semicolon, which split them in two.
"""
)


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        (
            None,
            "The importer now reads the glaze list in one pass. The other modules were left as they were.",
        ),
        (
            {"cobalt": 5},
            "The importer now reads the glaze list in one pass. … Cause: Cobalt rows had a trailing",
        ),
    ],
)
def test_an_excerpt_opens_with_the_conclusion_and_goes_on_at_the_match(weights, expected):
    assert excerpt(REPORT, 130, weights).startswith(expected)


def test_a_table_is_told_as_rows():
    assert excerpt("| Kiln | Cone |\n|---|---|\n| Gas | 10 |", 100) == "Kiln – Cone; Gas – 10"


FILLER = "The shelves were left where they stood before. " * 4


@pytest.mark.parametrize(
    "opening",
    [
        "All tests pass and the linter is clean.",
        "You're right to ask about this.",
        "This session is being continued from an earlier one. The conversation is summarized below:",
    ],
)
def test_an_excerpt_does_not_open_with_what_any_reply_could(opening):
    assert excerpt(f"{opening}\n\nThe damper was stuck half open.\n{FILLER}", 100).startswith("The damper")


def test_a_match_at_the_very_end_leaves_its_room_to_the_opening():
    text = f"The damper was stuck half open, so the kiln lost its heat through the flue all night.\n{FILLER}"
    told = excerpt(f"{text}\nThe cobalt must be fired again.", 140, {"cobalt": 5})
    assert told.startswith("The damper was stuck")
    assert told.endswith("… The cobalt must be fired again.")


@pytest.mark.parametrize("fence", ["```", "~~~", "> ```"])
def test_code_is_quoted_only_if_the_prose_says_nothing(fence):
    code = f"\n{fence}toml\ncone = 10\n{fence}"
    assert excerpt(f"Fixed.{code}", 100) == "Fixed. cone = 10"
    assert excerpt(f"The stoneware now fires hotter.{code}", 100) == "The stoneware now fires hotter."


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (
            "Here's the schedule:\n```\nramp to 600 degrees\nhold for an hour\n```\nWant me to save it?",
            "ramp to 600 degrees; hold for an hour",
        ),
        (
            "The bisque firing needs a slower ramp than this. **Shall I change it? Or leave it?**",
            "The bisque firing needs a slower ramp than this.",
        ),
    ],
)
def test_an_exchange_is_told_without_the_offer_that_ends_it(plain_kb, answer, expected):
    turn = {"category": None, "at": 0}
    turns = [
        turn | {"id": "1", "speaker": "user", "content": "Go on"},
        turn | {"id": "2", "speaker": "assistant", "content": answer},
    ]
    with plain_kb._context.db.read() as tx:
        assert exchange_item(tx, {"owner_id": "2"}, turns, {}, 300).content == f"Agent: {expected}"
