"""What part a record plays. Each record has at most one category, which search can filter by."""

# Statements, mined from what the user typed or remembered on purpose.
DECISION, PREFERENCE, FACT, TASK = STATEMENTS = ("decision", "preference", "fact", "task")
# The turns of an exchange. Narration is what an agent says between its tool calls.
REQUEST, ANSWER, NARRATION = "request", "answer", "narration"
# Text in a conversation that is nobody's own statement.
SUMMARY, PLAN, TODO, ATTACHMENT, TITLE = "summary", "plan", "todo", "attachment", "title"
# What hooks keep of tool calls, and of other output that is piped to them.
ERROR, COMMIT, OUTPUT = "error", "commit", "output"
TOOL_CALLS = (ERROR, COMMIT, "install", "config", OUTPUT)
# A diary that Memex keeps. It holds only addresses, and is shown from the records as they stand.
OUTLINE = "outline"

# These are neither embedded nor given to the graph, and a search finds them only by their category.
UNSEARCHED = (NARRATION, OUTLINE)
ALL = (*STATEMENTS, REQUEST, ANSWER, SUMMARY, PLAN, TODO, ATTACHMENT, TITLE, *TOOL_CALLS, *UNSEARCHED)
