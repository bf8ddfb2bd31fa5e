"""Arguments and flags that several commands take."""

from collections.abc import Sequence
from typing import Annotated, Any

from typer import Argument, Option

from memex.domain.vocabulary import SCORERS, TRUSTS


def choices(words: Sequence[str]) -> dict[str, Any]:
    """Return the arguments that make a flag list these words in its help, and a shell complete them.

    The engine checks the value.
    """
    return {"help": f"{', '.join(words[:-1])} or {words[-1]}.", "autocompletion": lambda: words}


Uri = Annotated[
    str,
    Argument(help="An address (memo://...), an id, a source's own uri, or an ingested file.", metavar="URI"),
]
Entity = Annotated[str, Argument(help="A name, an alias, an id or an address.", metavar="ENTITY")]
Text = Annotated[str, Argument(help="The text, or - for standard input.", metavar="TEXT")]

Folder = Annotated[
    str, Option("--folder", "--namespace", help="A slash path such as work/api.", metavar="PATH")
]
ProjectFolder = Annotated[
    str,
    Option(
        "--folder", "--namespace", help="A slash path; by default this repository's project.", metavar="PATH"
    ),
]
Global = Annotated[bool, Option("--global", help="For every project, not just this repository.")]
Within = Annotated[
    str | None,
    Option("--folder", "--namespace", help="Only what is in or under this folder.", metavar="PATH"),
]
Tags = Annotated[list[str] | None, Option("--tag", help="A tag; repeat for several.", metavar="TAG")]
At = Annotated[
    str | None, Option("--at", help="When it happened: a date or an RFC 3339 time.", metavar="TIME")
]
Title = Annotated[str | None, Option(help="The title.", metavar="TEXT")]
Trust = Annotated[str, Option("--trust", metavar="TRUST", **choices(TRUSTS))]
Encoding = Annotated[
    str | None, Option(help="Of a file that is not UTF-8 or UTF-16, such as cp1252.", metavar="NAME")
]
Async = Annotated[bool, Option("--async", help="Return once the text is stored; embed later.")]
DryRun = Annotated[bool, Option("--dry-run", help="Show what would change, and change nothing.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask before erasing.")]
BaseUrl = Annotated[str | None, Option("--url", help="A base URL in place of the provider's.", metavar="URL")]
Web = Annotated[bool | None, Option("--web/--no-web", help="Search the web if the memory has too little.")]

Limit = Annotated[int, Option(help="Most lines to show.", metavar="N")]
Offset = Annotated[int, Option(help="Lines to skip.", metavar="N")]
MaxTokens = Annotated[int | None, Option(help="Show no more than this many tokens.", metavar="N")]

Scorer = Annotated[str | None, Option(metavar="NAME", rich_help_panel="Graph", **choices(SCORERS))]
EdgeTypes = Annotated[
    str | None, Option(help="Follow only these, such as uses,owns.", metavar="TYPES", rich_help_panel="Graph")
]
MinWeight = Annotated[
    float | None, Option(help="Follow no weaker edge, from 0 to 1.", metavar="N", rich_help_panel="Graph")
]
ExpandCommunities = Annotated[
    bool,
    Option("--expand-communities", help="Start from the seeds' communities too.", rich_help_panel="Graph"),
]
