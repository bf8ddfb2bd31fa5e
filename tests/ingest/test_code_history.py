"""Memories that name code which is gone, on real git repositories."""

import shutil
import subprocess
from pathlib import Path

import pytest

from memex.ingest import code_history
from memex.ingest.projects import project_folder
from tests.frontends.mcp_client import connect
from tests.frontends.web_client import page_at, web_client
from tests.helpers import files_holding, wait_until
from tests.hooks.editor import Session, hook

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")

GLAZE = "import yaml_loader\n\nMAX_HEAT = 1200\n\n\ndef mix_glaze():\n    return yaml_loader.safe_load()\n"


class Repository:
    def __init__(self, path):
        self.path = path

    def git(self, *arguments):
        author = ["-c", "user.name=Wren", "-c", "user.email=wren@example.com"]
        subprocess.run(["git", *author, *arguments], cwd=self.path, check=True, capture_output=True)

    def write(self, files):
        """A file whose text is None is deleted."""
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).unlink() if text is None else (self.path / name).write_text(text)

    def commit(self, files):
        self.write(files)
        self.git("add", "--all")
        self.git("commit", "-m", "Work")


@pytest.fixture
def repo(tmp_path, monkeypatch):
    made = Repository(tmp_path / "kiln")
    made.path.mkdir()
    made.git("init", "--initial-branch=main")
    made.git("remote", "add", "origin", "git@example.com:demo/kiln.git")
    made.commit({"src/kiln/glaze.py": GLAZE, "src/kiln/fire.py": "def fire_kiln():\n    pass\n"})
    monkeypatch.chdir(made.path)
    monkeypatch.setenv("MEMEX_HOOK_DEADLINE_MS", "60000")
    return made


@pytest.fixture
def gone_in(repo, plain_kb):
    """Store a text in the project, and return the names that a search marks in it."""

    def search(text, folder=None):
        plain_kb.store(f"Note: {text}", folder=project_folder(repo.path) if folder is None else folder)
        hits = plain_kb.search(f"Note: {text}", limit=50).results
        return next(hit.gone for hit in hits if hit.content == f"Note: {text}")

    return search


def checks(kb):
    return [job.status for job in kb.jobs.list() if job.kind == code_history.JOB_KIND]


def test_removed_files_and_symbols_are_marked(repo, gone_in):
    text = "mix_glaze() in src/kiln/glaze.py:6 reads MAX_HEAT, then calls fire_kiln."
    assert gone_in(text) == []
    repo.commit({"src/kiln/glaze.py": None})
    assert gone_in(text) == ["mix_glaze", "src/kiln/glaze.py", "MAX_HEAT"]
    assert gone_in("See glaze.py, or ./kiln/glaze.py.") == ["glaze.py", "kiln/glaze.py"]
    assert gone_in(f"Open {repo.path.as_posix()}/src/kiln/glaze.py")[0].endswith("/kiln/src/kiln/glaze.py")
    assert gone_in("See other/glaze.py, https://example.com/glaze.py and never_there") == []


def test_a_library_and_a_plain_word_are_no_symbols(repo, gone_in):
    repo.commit({"a.py": "class GitHub:\n    def polish(self):\n", "a.js": "const leftPad = require('x')\n"})
    repo.commit({"src/kiln/glaze.py": None, "a.py": None, "a.js": None})
    assert gone_in("We polish with yaml_loader, `safe_load` and leftPad on GitHub") == []
    assert gone_in("Call `polish` last") == ["polish"]


@pytest.mark.parametrize(
    ("line", "symbol"),
    [
        ("    async def load_shelf(self):", "load_shelf"),
        ("class HTTPShelf(Base):", "HTTPShelf"),
        ("        self.shelf_count: int = 3", "shelf_count"),
        ("export default async function loadShelf() {", "loadShelf"),
        ("export const loadShelf = () => {", "loadShelf"),
        ("  async loadShelf(id: string): Promise<Shelf> {", "loadShelf"),
        ("func (k *Kiln) LoadShelf(id int) error {", "LoadShelf"),
        ("type ShelfPlan struct {", "ShelfPlan"),
        ("pub(crate) fn load_shelf<T>(id: T) {", "load_shelf"),
        ("    public static List<Shelf> loadShelf(int id) throws IOException {", "loadShelf"),
        ("#define MAX_SHELVES 4", "MAX_SHELVES"),
        ("load_shelf() {", "load_shelf"),
        ("    pool_size=5,", None),
        ("  useEffect(() => {", None),
        ("  if (isReady(x)) {", None),
        ("    type of the value", None),
        ("from shelf_tools import load_shelf", None),
    ],
)
def test_what_a_line_defines(line, symbol):
    assert code_history._defined_by(f"{line}\n".encode()) == symbol


def test_prose_neither_defines_a_symbol_nor_keeps_it_alive(repo, gone_in):
    repo.commit({"guide.md": "def sample_call():\n"})
    repo.commit({"src/kiln/glaze.py": "", "guide.md": "mix_glaze\n", "docs/CHANGELOG": "Drop mix_glaze\n"})
    assert gone_in("mix_glaze and sample_call") == ["mix_glaze"]


def test_a_moved_file_is_gone_only_at_its_old_path(repo, gone_in):
    repo.commit({"src/kiln/glaze.py": None, "src/kiln/fire.py": None, "lib/glaze.py": GLAZE, "src/a.py": ""})
    text = "mix_glaze is in glaze.py, at src/kiln/glaze.py, in src/kiln under src/"
    assert gone_in(text) == ["src/kiln/glaze.py", "src/kiln"]


def test_a_name_that_comes_back_is_cleared_even_uncommitted(repo, gone_in, plain_kb):
    repo.commit({"src/kiln/glaze.py": None})
    assert gone_in("mix_glaze is in glaze.py") == ["mix_glaze", "glaze.py"]
    repo.write({"draft.py": "mix_glaze = 1\n"})
    assert gone_in("mix_glaze is in glaze.py") == ["glaze.py"]
    repo.write({"draft.py": None})
    plain_kb.jobs.run()
    assert gone_in("mix_glaze is in glaze.py") == ["mix_glaze", "glaze.py"]
    repo.git("revert", "--no-edit", "HEAD")
    assert gone_in("mix_glaze is in glaze.py") == []


def test_a_file_that_is_only_ignored_now_is_not_gone(repo, gone_in):
    repo.git("rm", "--cached", "src/kiln/glaze.py")
    repo.commit({".gitignore": "glaze.py\n"})
    assert gone_in("mix_glaze is in src/kiln/glaze.py") == []


@pytest.mark.parametrize("trunk", ["main", "stable"])
def test_another_branch_proves_nothing(repo, gone_in, trunk):
    text = "mix_glaze is in glaze.py and try_salt in salt.py"
    repo.git("branch", "--move", trunk)
    repo.git("checkout", "-b", "feature")
    repo.commit({"src/kiln/glaze.py": None, "salt.py": "def try_salt():\n"})
    assert gone_in(text) == []
    repo.commit({"salt.py": None})
    assert gone_in(text) == ["try_salt", "salt.py"]
    repo.git("checkout", trunk)
    assert gone_in(text) == []
    repo.git("merge", "feature")
    assert gone_in(text) == ["mix_glaze", "glaze.py", "try_salt", "salt.py"]


def test_a_worktree_is_checked_by_its_own_head(repo, gone_in, tmp_path, monkeypatch):
    repo.git("worktree", "add", "-b", "feature", tmp_path / "tree")
    repo.commit({"src/kiln/glaze.py": None})
    assert gone_in("Use mix_glaze") == ["mix_glaze"]
    monkeypatch.chdir(tmp_path / "tree")
    assert gone_in("Use mix_glaze") == []


def test_an_empty_or_absent_repository_proves_nothing(repo, gone_in, plain_kb, tmp_path, monkeypatch):
    repo.commit({"src/kiln/glaze.py": None, "src/kiln/fire.py": None})
    assert gone_in("Use mix_glaze") == []
    repo.commit({"other.py": ""})
    Session(repo.path).answer()
    monkeypatch.chdir(tmp_path)
    repo.path.rename(tmp_path / "elsewhere")
    plain_kb.jobs.run()
    assert (checks(plain_kb), gone_in("Use mix_glaze")) == (["completed"], [])


def test_without_git_nothing_is_marked_and_nothing_fails(repo, gone_in, plain_kb, monkeypatch):
    repo.commit({"src/kiln/glaze.py": None})
    monkeypatch.setenv("PATH", "")
    assert (gone_in("Use mix_glaze"), checks(plain_kb)) == ([], [])


def test_only_the_projects_own_memories_are_marked(repo, gone_in):
    repo.commit({"src/kiln/glaze.py": None})
    assert gone_in("Use mix_glaze here", f"{project_folder(repo.path)}/notes") == ["mix_glaze"]
    assert gone_in("Use mix_glaze anywhere", "") == []
    assert gone_in("Use mix_glaze there", f"{project_folder(repo.path)}-two") == []


def test_git_runs_only_when_head_has_moved_and_reads_each_commit_once(repo, gone_in, monkeypatch):
    repo.commit({"src/kiln/glaze.py": None})
    gone_in("Use fire_kiln")
    inputs, lines = [], code_history.Git.lines

    def recorded(git, *arguments, given=()):
        inputs.append(given)
        return lines(git, *arguments, given=given)

    monkeypatch.setattr(code_history.Git, "lines", recorded)
    assert (gone_in("Use fire_kiln"), inputs) == ([], [])
    repo.commit({"src/kiln/fire.py": ""})
    assert gone_in("Use fire_kiln") == ["fire_kiln"]
    assert sum(map(len, inputs)) == 1


def test_what_a_search_has_no_time_for_is_left_to_a_job(repo, gone_in, plain_kb, tmp_path, monkeypatch):
    repo.commit({"src/kiln/glaze.py": None})
    monkeypatch.setattr(code_history, "SEARCH_SECONDS", 0)
    assert (gone_in("Use mix_glaze"), checks(plain_kb)) == ([], ["queued"])
    monkeypatch.chdir(tmp_path)
    plain_kb.jobs.run()
    assert gone_in("Use mix_glaze") == ["mix_glaze"]


def test_a_partial_clone_fetches_nothing_and_still_knows_its_files(repo, gone_in, tmp_path, monkeypatch):
    repo.commit({"src/kiln/glaze.py": None})
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("clone", "--filter=blob:none", repo.path.as_uri(), tmp_path / "clone")
    monkeypatch.chdir(tmp_path / "clone")
    assert gone_in("mix_glaze is in glaze.py", project_folder(Path.cwd())) == ["glaze.py"]


def test_no_program_in_the_repositorys_config_is_run(repo, gone_in, tmp_path):
    repo.commit({"src/kiln/glaze.py": None, ".gitattributes": "* diff=own filter=own\n"})
    keys = "core.fsmonitor core.pager diff.external diff.own.command diff.own.textconv filter.own.clean"
    for key in keys.split():
        repo.git("config", key, f"touch {(tmp_path / 'ran').as_posix()} #")
    repo.write({"src/kiln/fire.py": "changed\n"})
    assert gone_in("Use mix_glaze") == ["mix_glaze"]
    assert not (tmp_path / "ran").exists()


def test_no_symbol_of_the_code_is_stored(repo, gone_in, data):
    repo.commit({"src/kiln/glaze.py": None})
    assert gone_in("See glaze.py") == ["glaze.py"]
    assert not files_holding(data, "mix_glaze")


def test_the_command_line_says_so_and_ranks_it_lower(repo, cli):
    cli("store", "Glazes are blended by fire_kiln in the morning, after the shelves are loaded")
    uri = cli("remember", "Glazes are blended by mix_glaze", "--json")["uri"]
    assert cli("search", "glazes blended", "--json")["results"][0]["uri"] == uri
    repo.commit({"src/kiln/glaze.py": None})
    first, second = cli("search", "glazes blended", "--explain", "--json")["results"]
    assert ("gone" in first, second["uri"], second["gone"]) == (False, uri, ["mix_glaze"])
    assert second["why"]["adjustments"]["gone"] < 0
    assert "Gone from the code: mix_glaze" in cli("search", "glazes blended")
    assert cli("read", uri, "--json")["provenance"]["gone"] == ["mix_glaze"]
    with web_client() as client:
        page = page_at(client, "/kb/default/search", q="glazes blended")
    assert "Gone from the code: mix_glaze" in page.text


def test_a_hook_only_queues_the_check_and_then_tells_what_it_found(repo, cli, plain_kb, monkeypatch):
    cli("remember", "Shelves are loaded before fire_kiln runs")
    cli("remember", "Celadon glazes are blended by mix_glaze")
    repo.commit({"src/kiln/glaze.py": None})
    with monkeypatch.context() as patch:
        patch.delattr(code_history, "Git")
        first = Session(repo.path)
        assert "gone from" not in first.event("SessionStart", source="startup")
        for _ in range(2):
            first.prompt("Tidy up")
            first.answer()
    assert checks(plain_kb) == ["queued"]
    plain_kb.jobs.run()
    brief = Session(repo.path).event("SessionStart", source="startup")
    assert brief.index("fire_kiln") < brief.index("gone from the code: mix_glaze")
    asking = Session(repo.path)
    assert "gone from the code: mix_glaze" in asking.prompt("How are celadon glazes blended?")
    asking.answer()
    assert checks(plain_kb) == ["completed"]


@pytest.mark.anyio
async def test_a_server_checks_in_the_background(repo, cli, plain_kb):
    cli("remember", "Glazes are blended by mix_glaze")
    repo.commit({"src/kiln/glaze.py": None})
    async with connect() as agent:
        await agent("search", query="glazes blended")
        wait_until(lambda: checks(plain_kb) == ["completed"])
        assert (await agent("search", query="glazes blended"))["results"][0]["gone"] == ["mix_glaze"]


def test_factcheck_and_a_plain_hook_say_what_is_gone(repo, plain_kb):
    plain_kb.store(text := "The glaze is mixed in src/kiln/glaze.py", folder=project_folder(repo.path))
    repo.commit({"src/kiln/glaze.py": None})
    assert plain_kb.review.factcheck(text).reason.endswith("the code no longer has src/kiln/glaze.py")
    [item] = hook("Where is the glaze mixed?", "prompt")["memories"]
    assert item["label"].endswith("gone from the code: src/kiln/glaze.py")
