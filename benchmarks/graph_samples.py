"""Entities and relations from real conversations, to be read: python -m benchmarks.graph_samples DATA

It mines the replay set without a model, and prints the counts and a seeded sample of each, with the text
that it came from. The rules were developed on the odd conversations.
"""

import argparse
import json
import os
import random
import tempfile
from pathlib import Path

import memex
from benchmarks.conversations import PROJECT, Conversations

_CONTEXT = 70
_ENTITIES = """
    SELECT n.name, (SELECT p.text FROM mentions x JOIN passages p ON p.key = x.key WHERE x.entity_id = n.id
    ORDER BY x.key LIMIT 1) AS text, (SELECT count(*) FROM mentions x WHERE x.entity_id = n.id) AS mentions,
    EXISTS (SELECT 1 FROM relations r WHERE n.id IN (r.subject_id, r.object_id)) AS is_related
    FROM entities n WHERE n.merged_into IS NULL ORDER BY n.name
"""
_RELATIONS = """
    SELECT s.name AS subject, r.predicate, o.name AS object, (SELECT p.text FROM claims c
    JOIN passages p ON p.key = c.key WHERE c.relation_id = r.id ORDER BY c.key LIMIT 1) AS text
    FROM relations r JOIN entities s ON s.id = r.subject_id JOIN entities o ON o.id = r.object_id
    ORDER BY 1, 2, 3
"""


def around(name: str, text: str) -> str:
    start = max(text.find(name), 0)
    return text[max(start - _CONTEXT, 0) : start + len(name) + _CONTEXT]


def line_with(names: tuple[str, str], text: str) -> str:
    return max(text.splitlines(), key=lambda line: sum(name in line for name in names))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--conversations", choices=["all", "even", "odd"], default="even")
    parser.add_argument("--size", type=int, default=40, help="how many of each to print")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    os.environ["MEMEX_DISABLE_SEMANTIC"] = "1"
    parities = {"all": (0, 1), "even": (0,), "odd": (1,)}[options.conversations]
    with tempfile.TemporaryDirectory() as scratch, memex.open(Path(scratch, "data")) as mx:
        kb = mx.kb()
        for name, events in Conversations(options.data / "replay").events.items():
            if int(name[1:]) % 2 in parities:
                Path(scratch, "logs").mkdir(exist_ok=True)
                Path(scratch, "logs", f"{name}.jsonl").write_text("\n".join(map(json.dumps, events)), "utf-8")
        kb.journal.mine(Path(scratch, "logs"), folder=PROJECT)
        kb.jobs.run()
        with kb._context.db.read() as tx:
            entities, relations = tx.rows(_ENTITIES), tx.rows(_RELATIONS)
    chance = random.Random(options.seed)
    for number, row in enumerate(chance.sample(entities, min(options.size, len(entities))), 1):
        print(f"{number:3} {row['name']}\n      {around(row['name'], row['text'])!r}")
    for number, row in enumerate(chance.sample(relations, min(options.size, len(relations))), 1):
        said = line_with((row["subject"], row["object"]), row["text"])
        print(f"{number:3} {row['subject']} {row['predicate']} {row['object']}\n      {said!r}")
    print(
        "Most mentioned:",
        ", ".join(row["name"] for row in sorted(entities, key=lambda row: -row["mentions"])[:20]),
    )
    print(f"Entities: {len(entities):,}; with a relation: {sum(row['is_related'] for row in entities):,}")
    print(f"Mentions: {sum(row['mentions'] for row in entities):,}; relations: {len(relations):,}")


if __name__ == "__main__":
    main()
