"""`kb.chat`: messages in and context out, for a program that has an assistant of its own."""

from memex.domain import limits, times
from memex.domain.records import Added, Recollection
from memex.hooks import context_block
from memex.hooks.context_block import Recalled
from memex.runtime.context import Context
from memex.text.echoes import inert

DEFAULT_CONVERSATION = "chat"
DEFAULT_TOKENS, MIN_TOKENS = 1000, 100


class Chat:
    """Keeps a program's conversations, and gives what its assistant should know for the next reply.

    `messages` is a list in the shape of OpenAI, Anthropic, Gemini or LangChain, as dicts or as their objects.
    One message, or a string that the user said, will do too. Only the words of the user and the assistant are
    read: no system prompt, tool call, result, image or reasoning.

    Any method may raise `InvalidInputError` for a bad argument, and `StorageError` if the database fails.
    """

    def __init__(self, context: Context) -> None:
        self._context = context

    def add(self, messages: object, *, conversation: str | None = None, wait: bool = True) -> Added:
        """Store those of the `messages` that are new in the `conversation`, and return their addresses.

        Give the whole history, the latest turns or a window. Turns that exactly repeat the last ones stored
        count as sent again, unless each has a `turn_id` of its own. `at` in a message is when it was said.
        Secrets are removed, and what was forgotten stays so. `wait` is as for `KnowledgeBase.store`.
        """
        from memex.editors.transcripts.messages import read_turns
        from memex.runtime import chats

        thread = limits.check_label("the conversation", conversation) or DEFAULT_CONVERSATION
        return chats.add(self._context, read_turns(messages, thread), wait)

    def context(self, messages: object, *, max_tokens: int = DEFAULT_TOKENS) -> str:
        """Return a block of at most `max_tokens` for the prompt that answers `messages`, or an empty string.

        It has what bears on the user's last words, what they have said of themselves and their preferences,
        oldest first, without what has since been replaced or is among the `messages`.
        """
        items = context_block.without_addresses(self._choose(messages, max_tokens))
        return context_block.render(items, [context_block.OLDEST_FIRST])

    def recall(self, messages: object, *, max_tokens: int = DEFAULT_TOKENS) -> list[Recollection]:
        """Return the items of `context` for these `messages` and `max_tokens`, with their addresses."""
        return list(map(_as_recollection, self._choose(messages, max_tokens)))

    async def aadd(self, messages: object, *, conversation: str | None = None, wait: bool = True) -> Added:
        """Run `add` in a thread, with these `messages`, `conversation` and `wait`."""
        from anyio.to_thread import run_sync

        return await run_sync(lambda: self.add(messages, conversation=conversation, wait=wait))

    async def acontext(self, messages: object, *, max_tokens: int = DEFAULT_TOKENS) -> str:
        """Run `context` in a thread, with these `messages` and `max_tokens`."""
        from anyio.to_thread import run_sync

        return await run_sync(lambda: self.context(messages, max_tokens=max_tokens))

    def _choose(self, messages: object, max_tokens: int) -> list[Recalled]:
        from memex.editors.transcripts.messages import read_turns
        from memex.runtime import chats

        budget = limits.check_count("max_tokens", max_tokens, MIN_TOKENS, 2**31)
        return chats.choose(self._context, read_turns(messages), budget, not isinstance(messages, str))


def _as_recollection(item: Recalled) -> Recollection:
    return Recollection(
        uri=item.uri,
        content=inert(item.content),
        at=times.to_datetime(item.at),
        speaker=item.speaker,
        caveat=", ".join(item.caveats) or None,
    )
