import pytest
from hypothesis import given
from hypothesis import strategies as st

from memex.editors.prompts import split_prompt
from memex.text.secrets import redact

WORDS, THEIRS = "We decided to use NATS.", "I prefer tabs."
FILES, END = "--- Content from referenced files ---", "--- End of content ---"
REQUEST = "## My request for Codex:"


@pytest.mark.parametrize(
    "prompt",
    [
        f"<system-reminder>{THEIRS}</system-reminder>\n{WORDS}",
        f"{WORDS} <ide_selection>{THEIRS}</ide_selection>",
        f'<teammate-message teammate_id="qa" color="blue">\n{THEIRS}\n</teammate-message>\n{WORDS}',
        f"<task-notification>{THEIRS}</task-notification>\nRead the output file: /tmp/b1\n\n{WORDS}",
        f"<hook_context>{THEIRS}</hook_context>\n\n{WORDS}",
        f"<user_query>\n{WORDS}\n</user_query>",
        f"{WORDS}\n{FILES}\n{THEIRS}\n{END}",
        f"{WORDS}\n{FILES}\n{END}\n{THEIRS}\n{END}",
        f"# Context from my IDE setup:\n{REQUEST}\n{THEIRS}\n{REQUEST}\n{WORDS}",
        [{"type": "text", "text": "[Request interrupted by user]"}, {"type": "image"}, {"text": WORDS}],
    ],
)
def test_only_the_typed_words_are_left(prompt):
    assert split_prompt(prompt) == [("user", WORDS, "")]


@pytest.mark.parametrize(
    "prompt",
    [
        f'<cross-session-message from="other">{THEIRS}</cross-session-message>',
        f"<system-reminder>{THEIRS} And then it was cut",
        f"<agent-notification>\n{THEIRS}\n</agent-notification>\nFull transcript available at: /tmp/b1",
        "<command-name>/exit</command-name>\n   <command-args></command-args>",
        "/clear",
    ],
)
def test_what_the_user_did_not_say_gives_nothing(prompt):
    assert split_prompt(prompt) == []


@pytest.mark.parametrize(
    "prompt",
    [
        "/etc/hosts is read-only here",
        "/tmp is full",
        "/usr/bin/python",
        "Why is <b>this</b> bold, and is a <b in List<T> a tag?",
        f"What is this?\n```\n<system-reminder>{THEIRS}</system-reminder>\n<div>x</div>\n```",
        "Strip `<system-reminder>` up to `</system-reminder>`",
        "<div> is never closed",
    ],
)
def test_paths_and_markup_in_a_sentence_stay(prompt):
    assert split_prompt(prompt) == [("user", prompt, "")]


def test_a_slash_command_reads_the_same_in_a_log_and_in_a_payload():
    logged = "<command-message>plan</command-message>\n<command-name>/plan</command-name>\n"
    logged += f"<command-args>{WORDS}</command-args>"
    assert split_prompt(logged) == split_prompt(f"/plan {WORDS}") == [("user", f"/plan {WORDS}", "")]


@pytest.mark.parametrize(
    "wrapped",
    [f'<peer_note from="qa">\n{THEIRS}\n</peer_note>', f"<div><div>x</div>\n{THEIRS}</div>"],
)
def test_an_unknown_wrapper_is_an_attachment(wrapped):
    assert split_prompt(f"{wrapped}\n{WORDS}") == [("user", WORDS, ""), ("user", wrapped, "attachment")]


def test_an_approved_plan_is_the_agents():
    prompt = f"Implement the following plan:\n\n# Plan\n{THEIRS}\n\n"
    prompt += "If you need specific details from before exiting plan mode, read the transcript"
    assert split_prompt(prompt) == [("assistant", f"# Plan\n{THEIRS}", "plan")]


def test_a_reply_to_codex_is_set_apart_from_its_question():
    replies = '[{"questionItemId": "1", "question": "Which linter?", "answer": "Biome"}]'
    prompt = f"<send_user_message_question_reply>\n{replies}\n</send_user_message_question_reply>"
    assert split_prompt(prompt) == [("assistant", "Which linter?", ""), ("user", "Biome", "")]


_FRAGMENTS = st.lists(
    st.sampled_from(["<a>", "</a>", "<a-b c>", "</a-b>", "\n", "```", "x", "<user_query>", "</user_query>"]),
    max_size=5,
).map("".join)


@given(_FRAGMENTS, _FRAGMENTS, _FRAGMENTS, st.sampled_from(["<private>", ""]))
def test_no_private_span_is_cut_open(before, inside, after, opening):
    prompt = f"{before}{opening}{inside}\n<b>plum</b>\n{inside}</private>{after}"
    assert not [piece for piece in split_prompt(prompt) if "plum" in redact(piece.text)]
