"""The fitted weights by which search ranks passages, and by which hooks decide whether to speak.

A passage's score is the channels' weighted matches plus the weighted signals below. One that is the best by
both words and meaning scores 1 from the channels. `benchmarks/fit.py` fits the weights; each group is scaled
by the profile's setting of that name.
"""

WEIGHTS = {
    "conversation": {
        "words_nearby": 0.23,  # the turns around it hold query words that it lacks
        "meaning_nearby": 0.22,  # how much nearer in meaning they are than it is; mostly negative
        "thread": 0.33,  # how much better the best turn of its thread matches, that day
        "answers": 0.14,  # the turn before is a question, and matches
        "asks": -0.02,
        "opens_thread": 0.09,
        "speaker": 0.19,  # the query names who said it
        "length": 0.31,
        "names": 0.05,  # it holds a proper name or a quotation
        # The rest are for a chat between the user and an assistant.
        "role": 0.04,  # the query asks for the words of the one who said it, as by "my" or "did you"
        "user": 0.35,  # the user said it, and not as the request of an exchange, whose outcome tells more
        "rule": 0.26,  # the user gave a standing instruction in it
        "long": -0.14,  # how far it is longer than any remark, as a logarithm
        "goes_on": -0.08,  # it is not the first passage of its turn
        "age": -0.04,  # the logarithm of the days between an exchange and the newest match
    },
    "dates": {
        "date": 0.42,  # it is from, or speaks of, the time that the query names
        "tells_time": 0.17,  # the query is about a time, and it gives one
    },
    "hops": {
        "title": 0.7,  # the query names its title
        "linked": 1.0,  # a better hit names its title
        "bridged": 1.0,  # it shares a rare name with a better hit, and holds query words which that lacks
    },
    "rerank": {
        "reread": 0.24,  # the cross-encoder's verdict
    },
}

# The weights for turns once the cross-encoder has read the best. It takes over much of the channels' work.
REREAD_TURNS = {
    "conversation": {
        "words_nearby": 0.47,
        "meaning_nearby": 0.34,
        "thread": 0.27,
        "answers": 0.19,
        "asks": -0.05,
        "opens_thread": 0.15,
        "speaker": 0.35,
        "length": 0.24,
        "names": 0.08,
        "role": 0.1,
        "user": 0.77,
        "rule": 0.71,
        "long": -0.31,
        "goes_on": -0.07,
        "age": -0.15,
    },
    "dates": {
        "date": 1.04,
        "tells_time": 0.31,
    },
    "rerank": {
        "reread_turn": 0.61,  # the cross-encoder's verdict
        "shortlisted": -0.27,  # it was read, so that a poor verdict counts against it
        "reread_thread": 0.49,  # the best verdict in its thread, that day
    },
}

# Chosen by trying values on the questions about real conversations.
CROWDING = {
    "memory": 0.7,  # a memory goes above the turns if it scores this share of the best of them
    "same_exchange": 0.2,  # the share of its score that a turn loses to a better one of its exchange
    "same_conversation": 0.06,  # and to each better exchange of its conversation
}

# The share of a query's pieces from which a passage that is not English is relevant: the sum of these.
# Chosen on the sets of `benchmarks/languages.py`.
SPELLING = {
    "base": -0.198,
    "chance": 1.43,  # the share that other passages have
    "short_query": 0.65,  # one over the root of the number of its pieces
    "length": 0.048,  # the logarithm of the passage's length in letters
    "size": 0.01,  # the logarithm of the number of passages in the query's script
}

# Whether a hook speaks: logistic regressions, each giving the chance that a candidate will help. Of two
# numbers the first is for a hook by itself, and the second for a server, which has the prompt's vector.
# `benchmarks/replay.py` fits them, and the chance at which each model speaks.
SPEAKING = {
    # It states something that the prompt is about. This judges all but turns and tool calls.
    "states": {
        "base": (-3.77, -4.72),
        "covers": (0.58, 2.97),  # the share of the prompt's words that it holds, by their weight
        "words": (2.19, 0.05),  # its BM25 score for the prompt, as a logarithm
        "meaning": (0.0, 1.34),  # how far its cosine lies above chance, with the model's floor at 1
        "behind": (-2.92, -2.5),  # how far it falls short of the best match
        "ahead": (4.48, 5.01),  # how far it is ahead of the fifth best
        "length": (-0.51, -0.05),
        "prompt_length": (-1.08, -0.61),
        "size": (-0.06, -0.05),  # of the knowledge base: the best of many passages matches well by chance
    },
    # It is a turn or a tool call that answers the prompt.
    "answers": {
        "base": (-3.78, -5.9),
        "covers": (0.86, 0.66),
        "covers_question": (1.08, 1.17),  # `covers`, if the prompt is a short question
        "repeats": (-5.12, -12.71),  # it is the same request, made before
        "words": (1.11, 0.31),
        "meaning": (0.0, 2.49),
        "behind": (0.04, 0.04),
        "ahead": (2.43, 2.77),
        "length": (-0.46, -0.22),
        "prompt_length": (-0.12, 0.0),
        "size": (-0.1, -0.15),
    },
    # It is an exchange that belongs to the work in hand.
    "continues": {
        "base": (-8.23, -9.38),
        "covers": (0.87, 0.51),
        "words": (0.39, 0.1),
        "meaning": (0.0, 1.73),
        "repeats": (-2.26, -5.45),
        "context": (0.15, 0.09),  # its BM25 score for the conversation so far, as a logarithm
        "conversation": (2.38, 1.91),  # its conversation's share of all that matches
        "conversation_size": (0.14, 0.25),  # how many of its conversation's exchanges match, as a logarithm
        "branch": (1.77, 1.7),  # it was on this branch, which is no trunk; less so with each prompt
        "on_a_branch": (0.79, 0.79),  # this conversation is on such a branch
        "branch_words": (0.61, 0.36),  # it holds words of the branch's name
        "files": (-0.86, -0.8),  # its conversation changed files that this one has
        "changed_files": (-0.18, -0.24),  # it changed any: work that is in the code needs less telling
        "age": (-0.15, -0.15),  # the logarithm of the hours between it and the newest match
        "summary": (-0.54, -0.67),  # it is a compaction summary, which touches on everything
        "plan": (0.65, 0.55),  # it is a plan that the user approved
        "length": (-0.19, -0.06),
        "question": (0.25, 0.36),  # the prompt is one
        "prompt_length": (0.15, 0.23),
        "opening": (1.86, 1.49),  # 1 for a conversation's first prompt, and less for each after it
        "size": (0.32, 0.23),
    },
}
SPEAKS_AT = {"states": (0.361, 0.27), "answers": (0.416, 0.594), "continues": (0.199, 0.244)}
