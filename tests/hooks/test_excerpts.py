import pytest

from memex.hooks.reminders import excerpt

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
