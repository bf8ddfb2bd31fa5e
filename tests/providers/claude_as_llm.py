"""A stand-in for `claude -p` as the LLM. It refuses any call that could use a tool or leave a transcript.

It logs each call to calls.jsonl beside it, and prints the fields in reply.json as its result.
"""

import argparse
import json
import os
import sys
from pathlib import Path

parser = argparse.ArgumentParser(prog="claude", allow_abbrev=False)
for switch in ("-p", "--safe-mode", "--no-session-persistence"):
    parser.add_argument(switch, action="store_true", required=True)
parser.add_argument("--tools", choices=[""], required=True)
parser.add_argument("--max-turns", choices=["1"], required=True)
parser.add_argument("--output-format", choices=["json"], required=True)
parser.add_argument("--system-prompt-file", type=Path, required=True)
parser.add_argument("--model", required=True)
flags = parser.parse_args()
assert os.environ["MEMEX_HOOKS"] == "off"
assert "JSON Schema" in flags.system_prompt_file.read_text()

here = Path(sys.argv[0]).parent
with (here / "calls.jsonl").open("a") as log:
    print(json.dumps(json.load(sys.stdin) | {"model": flags.model, "variables": list(os.environ)}), file=log)
success = {"type": "result", "subtype": "success", "usage": {"input_tokens": 900, "output_tokens": 80}}
print(json.dumps(success | json.loads((here / "reply.json").read_text())))
