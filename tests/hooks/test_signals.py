import itertools
import json

import pytest

from tests.helpers import files_holding
from tests.hooks.editor import SAMPLES, failure, hook, stored

MISSING = "ModuleNotFoundError: No module named 'yaml'"
FAILURES = json.loads((SAMPLES / "failures.json").read_text("utf-8"))

ROUTINE = [
    ("ls -la src", "total 8\nerrors.py"),
    ("cat build.log | tail -5", "error: linker failed"),
    ("grep -rn 'Error: ' src", "a.py:3: raise ValueError: bad"),
    ("cd api && git log --oneline -3", "4be91c0 fatal: fix the commit hook"),
    ("git status && git diff", "modified: pyproject.toml"),
    ("git show HEAD", "commit 4be91c0aa\n    pip install requests"),
    ("python -m pytest -q 2>&1 | tail", "ValueError: logged on purpose\n12 passed in 0.4s"),
    ("npm test", "Tests: 0 failed, 9 passed"),
    ("cargo test", "test result: ok. 3 passed; 0 failed"),
    ("go test ./...", "ok  \texample.com/kiln\t0.2s"),
    ("npm install", "up to date"),
    ("pip install -r requirements.txt", "Requirement already satisfied"),
    ("ruff check", "All checks passed!"),
    ("git config --get user.name", "Wren"),
    ("make build", "0 errors, 0 warnings"),
]


def test_a_thousand_routine_calls_store_nothing(session, data):
    talk, calls = session(), itertools.cycle(ROUTINE)
    for number in range(250):
        talk.runs(*next(calls))
        talk.fails("grep -r missing .", "")
        talk.edits(f"src/part{number}.py", "a", "b")
        read = {"tool_input": {"file_path": "config.toml"}, "tool_response": "error: not really"}
        talk.event("PostToolUse", tool_name="Read", **read)
    # Only where the conversation takes place is noted, and once.
    notes = [path for path in data.rglob("*") if path.is_file()]
    assert {path.relative_to(data).parts[0] for path in notes} == {"projects.jsonl", "excluded"}
    assert all(path.read_text().count("\n") <= 1 for path in notes)


@pytest.mark.parametrize(
    ("command", "output", "kept"),
    [
        (
            "git add -A && git commit -m 'Fix error: x'",
            "[main 4be91c0] Fix error: x\n 1 file",
            "Commit 4be91c0: Fix error: x",
        ),
        ("git commit -qm 'Tidy the log; again'", "", "Committed: Tidy the log; again"),
        ("cd web && npm install left-pad", "added 1 package", "Ran `cd web && npm install left-pad`"),
        ("python -m pip install 'httpx>=1'", "", "Ran `python -m pip install 'httpx>=1'`"),
        ("git config pull.rebase true", "", "Changed a setting with `git config pull.rebase true`"),
        (
            "pytest | tail",
            "\x1b[31mE   KeyError: 'cone'\x1b[0m\n1 failed",
            "`pytest | tail` failed with: KeyError: 'cone'",
        ),
    ],
)
def test_signals(session, command, output, kept):
    session().runs(command, output)
    assert stored() == [kept]


def test_an_error_is_kept_with_the_steps_that_led_to_success(session):
    talk = session()
    talk.fails("pytest tests/test_fire.py -x", f"/a/fire.py:3: in <module>\nE   {MISSING}")
    talk.runs("cat fire.py", "import yaml")
    talk.runs("uv add pyyaml")
    assert session().fails("./fire", MISSING) == ""
    assert "not confirmed as the fix: `uv add pyyaml`" in stored(category="error")[0]
    talk.edits("fire.py", "import yml", "import yaml")
    talk.runs("pytest tests/test_glaze.py", "2 passed")
    talk.runs("pytest -q", "9 passed")
    talk.runs("make clean")
    later = session()
    fix = "Fixed by: `uv add pyyaml`; editing fire.py (`import yml` to `import yaml`) (memo"
    assert fix in later.fails("./fire", MISSING)
    assert later.fails("./fire", MISSING) == ""
    assert session().fails("./fire", "ModuleNotFoundError: No module named 'toml'") == ""
    assert fix in session().prompt(f"I keep getting {MISSING}")


@pytest.mark.parametrize(
    ("failed", "worked"),
    [
        ("npm install", "npm install --legacy-peer-deps"),
        ("./migrate up", "sudo ./migrate up"),
        ("pytest", "PYTHONPATH=src pytest"),
        ("./run.sh", "chmod +x run.sh && ./run.sh"),
    ],
)
def test_a_variant_of_the_command_is_its_fix(session, failed, worked):
    talk = session()
    talk.fails(failed, "error: cannot go on like this")
    talk.runs(worked, "done")
    assert stored(tags="error") == [
        f"`{failed}` failed with: error: cannot go on like this\nFixed by: `{worked}`"
    ]


def test_a_flaky_test_has_no_fix(session):
    talk = session()
    talk.fails("pytest", "TimeoutError: too slow")
    talk.runs("pytest -q", "3 passed")
    assert session().fails("pytest", "TimeoutError: too slow") == ""


def test_an_error_is_the_same_at_another_path_line_and_time(session):
    talk = session()
    talk.fails("tsc", "/home/a/src/kiln.ts(3,14): error TS2304: Cannot find name 'cone' after 12ms")
    talk.edits("tsconfig.json", "", '"types": ["cone"]')
    talk.runs("tsc", "ok")
    again = "/srv/b/kiln.ts(80,2): error TS2304: Cannot find name 'cone' after 9ms"
    assert "Fixed by: editing tsconfig.json" in session().fails("npm run build", again)


def test_an_error_recalls_what_a_person_noted_about_it(plain_kb, session):
    plain_kb.store("If port 5173 gives EADDRINUSE, stop the preview container")
    assert "preview container" in session().fails("npm start", "Error: EADDRINUSE port 5173")


@pytest.mark.parametrize(
    ("text", "is_kept"),
    [
        ("error: permission denied", True),
        ("[main 4be91c0] Tidy README.md", True),
        ("pip install requests", True),
        ("4 passed in 0.2s", False),
        ('{"status": "ok"}', False),
        ("", False),
    ],
)
def test_plain_text(no_model, text, is_kept):
    assert hook(text, "post") == {}
    assert (stored(), failure()) == ([text] * is_kept, None)


def test_secrets_reach_no_file(session, data):
    talk = session()
    talk.prompt("deploy <private>code 5150x</private> today. The password policy changed")
    talk.fails("DB_PASSWORD=plum-7741 ./migrate", "fatal: plum-7741 was refused")
    talk.edits(".env", "", "SALT=pear-8852")
    talk.edits("config.yaml", "", "api_key: fig-9963x")
    talk.runs("DB_PASSWORD=plum-7741 ./migrate", "migrated")
    for step in (
        lambda: None,
        lambda: talk.answer("I used DB_PASSWORD=plum-7741 for it."),
    ):  # Spooled; stored.
        step()
        assert files_holding(data, "migrate")
        assert [
            files_holding(data, secret) for secret in ("plum-7741", "5150x", "pear-8852", "fig-9963")
        ] == [[]] * 4
    assert "deploy [REDACTED] today. The password policy changed" in stored()


@pytest.mark.parametrize(
    ("first", "second", "summary"),
    [
        (
            "./fire.go:9:2: undefined: json",
            './fire.go:4:2: "encoding/json" imported and not used',
            "FAIL\tkiln [build failed]",
        ),
        (
            "[lint] fire.go:9:2: missing cases in switch",
            "[lint] fire.go:9:2: unused result",
            "[lint] ERROR task failed",
        ),
        (
            "error[E0425]: cannot find value `cone`",
            "error[E0308]: mismatched types here",
            "error: could not compile `kiln`",
        ),
        (
            "--- FAIL: TestFire (0.1s)\n    fire_test.go:8: want 45, got 30",
            "--- FAIL: TestFire (0.1s)\n    fire_test.go:20: no kiln was found",
            "FAIL",
        ),
    ],
)
def test_a_fix_is_for_its_diagnostic_and_never_for_a_summary(session, first, second, summary):
    talk = session()
    for output in (f"{first}\n{summary}", summary):
        talk.fails("make test", output)
        talk.edits("fire.go", "", 'import "encoding/json"')
        talk.runs("make test", "ok")
    assert session().fails("make test", f"{second}\n{summary}") == session().fails("make test", summary) == ""
    assert "Fixed by: editing fire.go" in session().fails("make test", f"{first}\n{summary}")


def test_a_fix_leaves_out_the_edits_of_other_files(session):
    talk, error = session(), "kiln/fire.go:9:2: undefined: cone"
    talk.fails("go build ./...", error)
    for path in ("README.md", "kiln/fire.go", "glaze/fire.go"):
        talk.edits(path, "", "cone := 6")
    talk.runs("go build ./...", "ok")
    assert stored(category="error")[0].endswith("Fixed by: editing kiln/fire.go (added `cone := 6`)")


@pytest.mark.parametrize("tool", FAILURES)
def test_a_real_error_gets_its_own_fix_in_another_place_and_a_different_one_gets_nothing(session, tool):
    talk, sample = session(), FAILURES[tool]
    talk.fails(**sample["first"])
    talk.edits(sample["file"], "broken", "mended")
    talk.runs(sample["first"]["command"])
    assert session().fails(**sample["other"]) == ""
    assert f"Fixed by: editing {sample['file']}" in session().fails(**sample["again"])


@pytest.mark.parametrize("last_line", ["Giving up, sorry about that", "Segmentation fault (core dumped)"])
def test_a_line_that_says_little_matches_only_with_its_command_and_output(session, last_line):
    talk = session()
    talk.fails("./fire", f"the door is open\n{last_line}")
    talk.runs("./close-door")
    talk.runs("./fire")
    assert session().fails("./fire", f"the gas is off\n{last_line}") == ""
    assert session().fails("./glaze", f"the door is open\n{last_line}") == ""
    assert "Fixed by: `./close-door`" in session().fails("./fire", f"the door is open\n{last_line}")


def test_of_several_edits_to_its_file_an_error_gets_the_one_about_it(session):
    talk, error = session(), "kiln.py:{}:1: F821 Undefined name `thermocouple`"
    talk.fails("ruff check", error.format(9) + "\nkiln.py:30:1: E501 Line too long")
    talk.edits("kiln.py", "a very long line", "a short line")
    talk.edits("kiln.py", "import time", "import time, thermocouple")
    talk.runs("ruff check", "All checks passed!")
    told = session().fails("ruff check", error.format(12))
    assert "time, thermocouple" in told
    assert "short line" not in told
