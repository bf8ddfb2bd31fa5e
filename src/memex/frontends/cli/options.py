"""Arguments and flags that several commands take."""

from typing import Annotated

from typer import Argument, Option

Uri = Annotated[
    str,
    Argument(help="An address (memo://...), an id, a source's own uri, or an ingested file.", metavar="URI"),
]
Text = Annotated[str, Argument(help="The text, or - for standard input.", metavar="TEXT")]

Folder = Annotated[
    str, Option("--folder", "--namespace", help="A slash path such as work/api.", metavar="PATH")
]
Tags = Annotated[list[str] | None, Option("--tag", help="A tag; repeat for several.", metavar="TAG")]
At = Annotated[
    str | None, Option("--at", help="When it happened: a date or an RFC 3339 time.", metavar="TIME")
]
Title = Annotated[str | None, Option(help="The title.", metavar="TEXT")]
Trust = Annotated[str, Option("--trust", help="agent, user or curated.", metavar="TRUST")]
Encoding = Annotated[
    str | None, Option(help="Of a file that is not UTF-8 or UTF-16, such as cp1252.", metavar="NAME")
]
Async = Annotated[bool, Option("--async", help="Return once the text is stored; embed later.")]
Web = Annotated[
    bool | None,
    Option("--web/--no-web", help="Search the web if the memory has too little.", show_default=False),
]

Limit = Annotated[int, Option(help="Most lines to show.", metavar="N")]
Offset = Annotated[int, Option(help="Lines to skip.", metavar="N")]
MaxTokens = Annotated[int | None, Option(help="Token budget.", metavar="N")]

Scorer = Annotated[
    str | None, Option(help="bfs, pagerank, weighted or spreading.", metavar="NAME", rich_help_panel="Graph")
]
EdgeTypes = Annotated[
    str | None, Option(help="Follow only these, such as uses,owns.", metavar="TYPES", rich_help_panel="Graph")
]
MinWeight = Annotated[
    float | None, Option(help="Follow no weaker edge, from 0 to 1.", metavar="W", rich_help_panel="Graph")
]
ExpandCommunities = Annotated[
    bool,
    Option("--expand-communities", help="Start from the seeds' communities too.", rich_help_panel="Graph"),
]
