"""The categories of records. Each record has at most one, and search can filter by it."""

# Statements, mined from what the user typed or remembered on purpose.
DECISION, PREFERENCE, FACT, TASK = STATEMENTS = ("decision", "preference", "fact", "task")
# The turns of an exchange. Narration is what an agent says between its tool calls.
REQUEST, ANSWER, NARRATION = "request", "answer", "narration"
# A turn of a chat between people, none of whom is known to be the user.
CHAT = "chat"
# Other text in a conversation, from which no statement is mined.
SUMMARY, PLAN, TODO, ATTACHMENT, TITLE = "summary", "plan", "todo", "attachment", "title"
# What hooks keep of tool calls, and of other output that is piped to them.
ERROR, COMMIT, OUTPUT = "error", "commit", "output"
TOOL_CALLS = (ERROR, COMMIT, "install", "config", OUTPUT)
# The stages of an error.
OPEN, TRIED, FIXED = "open", "tried", "fixed"
# An automatic diary. It stores only addresses, and its text is built from the current records.
OUTLINE = "outline"
# A JSON value that a program keeps under a key. Only `kb.values` gives this category.
VALUE = "value"

# These are neither embedded nor given to the graph, and a search finds them only by their category.
UNSEARCHED = (NARRATION, OUTLINE)
ALL = (*STATEMENTS, REQUEST, ANSWER, CHAT, SUMMARY, PLAN, TODO, ATTACHMENT, TITLE, *TOOL_CALLS, *UNSEARCHED)
