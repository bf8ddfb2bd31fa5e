"""The first part of a stand-in for `claude -p`. It refuses flags that are unknown, missing or unsafe."""

import argparse
import json
import os
import re
import subprocess
import sys
from pathlib import Path

SAMPLES = {}

parser = argparse.ArgumentParser(prog="claude", allow_abbrev=False)
for switch in ("-p", "--no-session-persistence"):
    parser.add_argument(switch, action="store_true", required=True)
parser.add_argument("--output-format", choices=["json"], required=True)
parser.add_argument("--permission-mode", choices=["dontAsk"], required=True)
parser.add_argument("--max-turns", type=int, required=True)
for listing in ("--tools", "--allowedTools", "--disallowedTools"):
    parser.add_argument(listing, type=lambda text: text.split(","), required=True)
parser.add_argument("--model")
parser.add_argument("--strict-mcp-config", action="store_true")
customisation = parser.add_mutually_exclusive_group(required=True)
customisation.add_argument("--safe-mode", action="store_true")
customisation.add_argument("--mcp-config", type=lambda path: json.loads(Path(path).read_text()))
flags = parser.parse_args()

assert set(flags.tools) <= {"Read", "Write", "Edit", "Glob", "Grep", "NotebookEdit", "WebFetch", "WebSearch"}
for rule in flags.allowedTools + flags.disallowedTools:
    assert "(" not in rule or rule.startswith(("Read(", "Edit(")), f"{rule} would never be consulted"
assert flags.strict_mcp_config != flags.safe_mode, "a managed machine refuses it, and safe mode needs none"
assert flags.safe_mode or os.environ["CLAUDE_CODE_DISABLE_CLAUDE_MDS"] == "1"
assert os.environ["MEMEX_HOOKS"] == "off"
assert Path.home().samefile(".")

prompt = sys.stdin.read()
source = next(iter(re.findall(r"into the wiki:\n\n- wiki/(\S+)", prompt)), None)


def may_read(path):
    rules = [rule[5:-1] for rule in flags.disallowedTools if rule.startswith("Read(")]
    patterns = [re.escape(rule).replace(r"\*\*", ".*").replace(r"\*", "[^/]*") for rule in rules]
    return not any(re.fullmatch(pattern, path) for pattern in patterns)


assert not any(map(may_read, (".claude/mcp.json", ".claude/.credentials.json", ".claude/.claude.json")))


def write_page(name="kiln"):
    Path(f"wiki/{name}.md").write_text(f"# {name.title()}\n\nThe limit is 10 [[{source}]].\n")


def leave_a_child(token, **options):
    subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(300)", token], **options)


def answer(sample="success", **changes):
    print(json.dumps(json.loads(SAMPLES[sample]) | changes))


def report(**facts):
    """A job's answer loses whatever looks like a secret, so the facts come back as a list of numbers."""
    answer(result=json.dumps(list(json.dumps(facts).encode()), separators=(",", ":")))
