"""The editors that Memex serves, a module each: its settings files, hook payloads and transcripts.

A hook imports these modules, so they load nothing heavy. None of the formats is stable, so all readers are
lenient.
"""
