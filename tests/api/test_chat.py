import random
import threading
from types import SimpleNamespace

import pytest

import memex
from memex.hooks import conversation_notes
from memex.ingest import scoping
from memex.runtime import chats
from memex.storage.scopes import ScopedDatabase
from memex.text.tokens import count_tokens


def talk(*texts):
    """The user and the assistant in turn."""
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


def stored(kb):
    return [(turn.speaker, turn.preview) for turn in reversed(kb.ls(kind="message", limit=1000))]


def words(kb):
    return [text for _, text in stored(kb)]


ASKED, ANSWERED = "I am vegetarian", "Try a dal"
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
SHAPES = {
    "openai": [
        {"role": "system", "content": "Be brief"},
        {"role": "developer", "content": "Be kind"},
        {"role": "user", "content": [{"type": "text", "text": ASKED}, IMAGE]},
        {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "function": {"name": "menu"}}]},
        {"role": "tool", "tool_call_id": "1", "content": "I love steak"},
        SimpleNamespace(role="assistant", content=ANSWERED),
    ],
    "responses": [
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": ASKED}]},
        {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Hm"}]},
        {"type": "function_call_output", "call_id": "1", "output": "I love steak"},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWERED}]},
    ],
    "anthropic": [
        {"role": "user", "content": [{"type": "document", "source": {"data": "Steak"}}, ASKED]},
        {"role": "assistant", "content": [{"type": "tool_use", "name": "menu", "input": {}}]},
        {
            "role": "user",
            "content": [{"type": "tool_result", "content": [{"type": "text", "text": "Steak"}]}],
        },
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm"}, {"text": ANSWERED}]},
    ],
    "gemini": [
        {"role": "user", "parts": [{"text": ASKED}]},
        {"role": "user", "parts": [{"function_response": {"response": {"text": "Steak"}}}]},
        {"role": "model", "parts": [{"text": "Hm", "thought": True}, {"text": ANSWERED}]},
    ],
    "langchain": [
        {"type": "system", "content": "Be brief"},
        {"type": "human", "data": {"content": ASKED}},
        {"type": "tool", "content": "Steak"},
        {"type": "AIMessageChunk", "content": ANSWERED},
    ],
    "tuples": (("system", "Be brief"), ("Human", ASKED), ["ai", ANSWERED]),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_only_the_words_of_the_user_and_the_assistant_are_kept(plain_kb, shape):
    assert len(plain_kb.chat.add(SHAPES[shape]).uris) == 2
    assert stored(plain_kb) == [("user", ASKED), ("assistant", ANSWERED)]
    assert plain_kb.chat.add(talk(ASKED, ANSWERED)).uris == []


def test_one_message_needs_no_list(plain_kb):
    for message in ("one", {"role": "assistant", "content": "two"}, ("human", "three\0\ud800"), []):
        plain_kb.chat.add(message)
    assert stored(plain_kb) == [("user", "one"), ("assistant", "two"), ("user", "three?")]


def test_what_is_no_message_is_named_and_nothing_is_stored(plain_kb):
    for bad, complaint in (
        ({"role": "usr", "content": "x"}, "message 2: unknown role 'usr'"),
        ({"content": "x"}, "message 2: this dict has no role"),
        ({"role": "user", "text": "x"}, "message 2: it has no content"),
        ({"role": "user", "content": 7}, "message 2: its content must be text"),
        ({"role": "user", "content": "x", "at": "soon"}, "message 2: .*soon"),
    ):
        with pytest.raises(memex.InvalidInputError, match=complaint):
            plain_kb.chat.add([*talk("fine"), bad])
    with pytest.raises(memex.InvalidInputError, match="must be a list"):
        plain_kb.chat.context(None)
    assert stored(plain_kb) == []


@pytest.mark.parametrize("window", [2, 3, 6, 1000])
def test_each_turn_is_stored_once_however_much_of_the_history_is_sent(plain_kb, window):
    chance, history = random.Random(window), []
    for number in range(10):
        history += [chance.choice(["yes", "yes", f"Book table {number}"]), f"Shall I do step {number % 3}?"]
        for _ in range(chance.choice([1, 2])):
            plain_kb.chat.add(talk(*history)[-window:])
    assert words(plain_kb) == history


def test_a_whole_history_may_repeat_itself_exactly(plain_kb):
    for count in (1, 2, 3, 4, 8, 9, 9):
        plain_kb.chat.add(talk(*["yes", "Done"] * 5)[:count])
    assert words(plain_kb) == ["yes", "Done"] * 4 + ["yes"]


def test_ids_tell_a_repeat_from_a_retry(plain_kb):
    for turn_id in "1", "2", "1":
        plain_kb.chat.add([{"role": "user", "content": "yes", "turn_id": turn_id}] * 2)
    assert words(plain_kb) == ["yes", "yes"]


def test_an_edited_or_summarised_history_adds_only_what_changed(plain_kb):
    plain_kb.chat.add(talk("u1", "a1", "u2", "a2"))
    for texts in (
        ("u1", "a1", "u2", "again"),
        ("u1", "a1", "edit", "a3"),
        ("summary", "a1", "edit", "a3", "u4"),
    ):
        plain_kb.chat.add(talk(*texts))
        plain_kb.chat.add(talk(*texts))
    assert words(plain_kb) == ["u1", "a1", "u2", "a2", "again", "edit", "a3", "summary", "u4"]


def test_an_old_exchange_that_arrives_again_is_not_the_latest_word(plain_kb):
    old = talk("I live in Lisbon", "Then try the market by the river on Saturday")
    for exchange in (old, talk("yes", "Done"), talk("I moved to Porto", "Noted"), old, talk("yes", "Done")):
        plain_kb.chat.add(exchange)
    assert words(plain_kb)[2:] == ["yes", "Done", "I moved to Porto", "Noted", "yes", "Done"]


def test_a_call_that_is_overtaken_loses_no_turn_and_no_secret(plain_kb, monkeypatch):
    load = conversation_notes.load_redactor

    def overtaken(state):
        monkeypatch.setattr(conversation_notes, "load_redactor", load)
        plain_kb.chat.add(talk("My password is tq7-Vx93-plum", "Done"))
        return load(state)

    monkeypatch.setattr(conversation_notes, "load_redactor", overtaken)
    plain_kb.chat.add(talk("So tq7-Vx93-plum", "Done"))
    assert words(plain_kb) == ["My password is [REDACTED]", "Done", "So [REDACTED]", "Done"]


def test_conversations_are_told_apart_with_or_without_a_name(plain_kb):
    for texts in (("hi", "a1", "u2", "a2"), ("hi",), ("hi", "a1", "u2", "a2", "u3")):
        plain_kb.chat.add(talk(*texts))
    plain_kb.chat.add(talk("hi"), conversation="other")
    assert words(plain_kb) == ["hi", "a1", "u2", "a2", "hi", "u3", "hi"]


@pytest.mark.parametrize("how", ["forget", "redact", "delete"])
def test_a_forgotten_turn_does_not_come_back(plain_kb, how):
    history = talk("I prefer to sit with Oriel", "Noted, with Oriel", "Book a table", "Booked it", "Thanks")
    first = plain_kb.chat.add(history[:4]).uris[0]
    plain_kb.delete(first) if how == "delete" else plain_kb.forget(first, redact=how == "redact")
    for sent in (history[:4], history, history[:1], history):
        plain_kb.chat.add(sent)
    assert words(plain_kb) == [message["content"] for message in history[1:]]
    assert "Oriel" not in plain_kb.chat.context("Who do I sit with, Oriel?")


def test_secrets_private_turns_and_the_block_itself_are_not_stored(plain_kb):
    plain_kb.chat.add(talk("My password is tq7-Vx93-plum"))
    block = plain_kb.chat.context("anything")
    history = talk("My password is tq7-Vx93-plum", "So tq7-Vx93-plum it is", "Listen: <private>I owe", "Oh")
    history += talk("money to Oriel", "Ah", f"too</private> {block} Anyway")
    for count in range(2, len(history) + 1):
        plain_kb.chat.add(history[:count][-3:])
    plain_kb.chat.add(history)
    assert len(words(plain_kb)) == len(history)
    assert [word for word in ("tq7", "owe", "Oriel", "memex") if word in " ".join(words(plain_kb))] == []


def test_the_context_has_what_was_said_of_oneself_and_what_is_true_now(kb):
    assert kb.chat.context("Suggest a dinner") == ""
    kb.chat.add(talk("I'm vegetarian", "Got it.", "I live in Lisbon.", "Lisbon is lovely."), conversation="1")
    kb.chat.add(talk("What is the capital of Peru?", "It is Lima.", "I moved to Porto", "Well done!"))
    assert "[said by user, " in (block := kb.chat.context(talk("Suggest a dinner")))
    assert ("I'm vegetarian" in block, "Peru" in block, "memo://" in block) == (True, False, False)
    assert "I moved to Porto" in (block := kb.chat.context("Where do I live?"))
    assert "Lisbon" not in block
    assert "vegetarian" not in kb.chat.context(talk("I'm vegetarian", "Got it.", "Suggest a dinner"))


def test_a_comma_in_a_speakers_name_is_no_caveat(plain_kb):
    plain_kb.import_records([{"text": "The kiln is booked on Sundays", "speaker": "Ash, Wren"}])
    [item] = plain_kb.chat.recall("When is the kiln booked?")
    assert (item.speaker, item.caveat) == ("Ash, Wren", None)


def test_a_small_budget_holds_the_best_match_and_the_preferences(plain_kb):
    plain_kb.chat.add(talk("Always answer in Portuguese.", "Claro.", "My locker is 41.", "Noted."))
    plain_kb.chat.add([f"On day {day} we walked along the river again." for day in range(20)])
    follow_up = talk("Tell me about my locker", "What about it?", "Which number?")
    block, items = (ask(follow_up, max_tokens=150) for ask in (plain_kb.chat.context, plain_kb.chat.recall))
    assert count_tokens(block) <= 150
    assert {item.content for item in items[:2]} == {"Always answer in Portuguese.", "My locker is 41."}
    assert plain_kb.read(items[0].uri).content == items[0].content


@pytest.mark.anyio
async def test_async_calls_leave_the_loop_free(plain_kb, monkeypatch):
    chat, threads, read = plain_kb.scoped("users", "wren").chat, set(), ScopedDatabase.read
    monkeypatch.setattr(
        ScopedDatabase, "read", lambda db: threads.add(threading.current_thread()) or read(db)
    )
    monkeypatch.setattr(scoping, "take_in", lambda db, _: db.read() and ([], []))
    await chat.aadd(talk(ASKED), conversation="1")
    assert ASKED in await chat.acontext("Suggest a dinner")
    assert threads
    assert threading.current_thread() not in threads


def test_users_who_say_the_same_in_conversations_of_one_name_stay_apart(plain_kb):
    wren, ash = (plain_kb.scoped("users", name) for name in ("wren", "ash"))
    history = talk("I keep bees", "Since when?", "My password is tq7-Vx93-plum", "So tq7-Vx93-plum")
    wren.delete(wren.chat.add(history[:3], conversation="1").uris[0])
    assert len(wren.chat.add(history, conversation="1").uris) == 1
    assert words(wren)[-1] == "So [REDACTED]"
    assert len(ash.chat.add(history[:1], conversation="1").uris) == 1
    assert ["bees" in kb.chat.context("bees") for kb in (wren, ash, plain_kb)] == [False, True, False]


def test_users_do_not_crowd_out_what_is_in_no_scope(plain_kb, monkeypatch):
    monkeypatch.setattr(chats, "MAX_CANDIDATES", 2)
    plain_kb.store("Behind the old shed, under the pear tree, we keep bees.")
    plain_kb.chat.add(["I like tea.", "I sail."])
    for user in range(3):
        plain_kb.scoped("users", user).store("Bees, bees.")
    assert "pear tree" in plain_kb.chat.context("bees")
