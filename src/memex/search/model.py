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
