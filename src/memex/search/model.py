"""The ranker: a passage's score is the channels' weighted matches plus these weighted signals.

A passage that is the best by both words and meaning scores 1 from the channels. `benchmarks/fit.py` fits the
weights; each group is scaled by the profile's setting of that name.
"""

WEIGHTS = {
    "conversation": {
        "words_nearby": 0.25,  # the turns around it hold query words that it lacks
        "meaning_nearby": 0.29,  # how much nearer in meaning they are than it is; mostly negative
        "thread": 0.27,  # how much better the best turn of its thread matches, that day
        "answers": 0.15,  # the turn before is a question, and matches
        "asks": -0.02,
        "opens_thread": 0.1,
        "speaker": 0.18,  # the query names who said it
        "length": 0.32,
        "names": 0.06,  # it holds a proper name or a quotation
    },
    "dates": {
        "date": 0.39,  # it is from, or speaks of, the time that the query names
        "tells_time": 0.15,  # the query is about a time, and it gives one
    },
    "hops": {
        "title": 0.7,  # the query names its title
        "linked": 1.0,  # a better hit names its title
        "bridged": 1.0,  # it shares a rare name with a better hit, and holds query words which that lacks
    },
    "rerank": {
        "reread": 0.24,  # the cross-encoder's verdict
        "reread_turn": 0.33,  # the same for a message, read after the turn before it
    },
}

# Whether a hook speaks: two logistic regressions, each giving the chance that a candidate will help.
# `benchmarks/replay.py` fits them, and the chance at which a hook speaks.
SPEAKING = {
    # It answers what the prompt asks. This judges every sort of record.
    "answers": {
        "base": -3.08,
        "covers": 0.91,  # the share of the prompt's words that it holds, by their weight
        "covers_question": 1.32,  # the same, if the prompt is a question
        "words": 0.7,  # its BM25 score for the prompt, as a logarithm
        "fills": 0.77,  # the share of its own words that the prompt holds
        "identifier": 0.1,  # it holds a path, a flag or a name from code that the prompt does
        "behind": -1.02,  # how far it falls short of the best match
        "meaning": 1.14,  # how far its cosine lies above chance, with the model's floor at 1
        "above_floor": 0.77,  # the part of that which is past the floor
        "with_vectors": -1.63,
        "prompt_length": -0.85,
        "raw": -2.24,  # it is a turn or a tool's output, and not a statement or a document
        "raw_prompt_length": 0.92,
    },
    # It belongs to the work in hand. This judges exchanges.
    "continues": {
        "base": -5.97,
        "covers": 0.74,
        "words": 0.25,
        "context": 0.07,  # its BM25 score for the conversation so far, as a logarithm
        "conversation": 2.44,  # its conversation's share of all that matches
        "conversation_size": 0.6,  # how many of its conversation's exchanges match, as a logarithm
        "branch": 2.27,  # it was on this branch, which is no trunk; less so as this conversation goes on
        "branch_words": -0.23,  # it holds words of the branch's name
        "files": -0.21,  # it changed files that this conversation has
        "changed_files": -0.24,  # it changed any: work that is in the code needs less telling
        "age": -0.19,  # the logarithm of the hours between it and the newest match
        "summary": -0.57,  # it is a compaction summary, which touches on everything
        "meaning": 1.22,
        "with_vectors": -1.63,
        "question": 0.51,  # the prompt is one
        "prompt_length": 0.23,
        "opening": 1.78,  # 1 for a conversation's first prompt, and less for each after it
    },
}
SPEAKS_AT = 0.378
