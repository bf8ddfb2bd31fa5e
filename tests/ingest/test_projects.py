"""Which project a directory is, with real git."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from memex.domain.names import digest
from memex.ingest.projects import is_orphaned, project_folder

KILN, TEMPLATE = "git@example.com:wren/kiln.git", "git@example.com:acme/template.git"


def git(directory, *arguments):
    identity = ("-c", "user.name=Wren", "-c", "user.email=wren@example.com")
    subprocess.run(["git", "-C", directory, *identity, *arguments], check=True, capture_output=True)


def repository(name, remote=None):
    (path := Path(name).absolute()).mkdir(parents=True, exist_ok=True)
    git(path, "init")
    if remote:
        git(path, "remote", "add", "origin", remote)
    return path


def worktree(of, name):
    git(of, "commit", "--allow-empty", "-m", "Start")
    git(of, "worktree", "add", path := Path(name).absolute())
    return path


@pytest.mark.parametrize(
    "remote",
    [
        "git@example.com:Acme/api.git",
        "https://ada:sesame@example.com/acme/api/",
        "ssh://git@example.com:22/acme/api",
    ],
)
def test_clones_of_one_remote_are_one_project(remote):
    first, second = repository("first", "git@example.com:acme/api"), repository("second", remote)
    assert project_folder(first) == project_folder(second) == "projects/example.com/acme/api"


def test_subfolders_and_worktrees_are_one_project_and_namesakes_are_two():
    work, hobby = repository("work/api"), repository("hobby/api")
    tree = worktree(work, "fix")
    assert project_folder(work) == project_folder(work / "src") == project_folder(tree)
    assert project_folder(hobby) == f"projects/local/api-{digest(hobby.as_uri())[:6]}" != project_folder(work)


def test_home_is_a_project_of_its_own_even_with_a_repository_of_dotfiles():
    home = repository(Path.home())
    (home / "notes").mkdir()
    assert project_folder(home) == project_folder(Path("/")) != project_folder(home / "notes")
    assert project_folder(home).startswith("projects/local/home-")


def test_a_project_keeps_its_folder_through_every_change_and_new_clones_join_it():
    (kiln := Path("kiln").absolute()).mkdir()
    folder = project_folder(kiln)
    repository(kiln, KILN)
    assert project_folder(kiln) == folder
    for change in ("rename origin forge", "set-url forge git@example.org:pots/oven", "remove forge"):
        git(kiln, "remote", *change.split())
        assert project_folder(kiln) == folder
    git(kiln, "remote", "add", "origin", KILN)
    assert project_folder(kiln.rename("oven")) == folder
    assert project_folder(repository("clone", KILN)) == folder
    assert subprocess.check_output(["git", "-C", "oven", "status", "--porcelain"]) == b""


@pytest.mark.parametrize("remote", [None, KILN])
@pytest.mark.parametrize("leave", [shutil.rmtree, lambda path: path.rename("elsewhere")])
def test_another_repository_at_the_same_path_is_another_project(leave, remote):
    folder = project_folder(first := repository("app"))
    leave(first)
    assert project_folder(repository("app", remote)) != folder
    assert not Path("elsewhere").exists() or project_folder(Path("elsewhere")) == folder


def test_a_repository_that_could_not_be_given_an_id_keeps_its_folder_once_it_can():
    (obstacle := repository("app") / ".git/memex-id").mkdir()
    folder = project_folder(Path("app"))
    obstacle.rmdir()
    assert project_folder(Path("app")) == folder
    assert [path.name for path in obstacle.parent.glob("memex-id*")] == ["memex-id"]


def test_a_copy_is_another_project():
    folder = project_folder(original := repository("app"))
    copy = shutil.copytree(original, Path("copy"))
    assert project_folder(copy) != folder == project_folder(original)


def test_repositories_made_from_one_template_are_not_joined():
    folders = set()
    for name in ("shop", "blog"):
        project_folder(made := repository(name, TEMPLATE))
        git(made, "remote", "set-url", "origin", f"git@example.com:wren/{name}")
        folders.add(project_folder(made))
    template, early = repository("template", TEMPLATE), repository("early", TEMPLATE)
    assert project_folder(template) == project_folder(early)
    git(early, "remote", "set-url", "origin", "git@example.com:wren/early")
    assert len(folders | {project_folder(template), project_folder(early)}) == 4


def test_one_of_two_clones_stays_in_the_project_when_it_is_pointed_at_a_fork():
    first, second = repository("first", KILN), repository("second", KILN)
    folder, _ = project_folder(first), project_folder(second)
    git(second, "remote", "set-url", "origin", "git@example.com:heron/kiln.git")
    assert project_folder(first) == project_folder(second) == folder


def test_a_removed_worktree_is_still_its_repository_s():
    kiln = repository("kiln")
    seen, unpruned, unknown = (
        worktree(kiln, "trees/seen"),
        worktree(kiln, "unpruned"),
        Path.cwd() / "kiln-docs",
    )
    project_folder(seen)
    git(kiln, "worktree", "remove", seen)
    shutil.rmtree(unpruned)
    assert project_folder(seen / "src") == project_folder(unpruned) == project_folder(kiln)
    assert project_folder(unknown) != project_folder(kiln)
    assert [is_orphaned(path) for path in (kiln, seen, unpruned, unknown)] == [False, False, False, True]


def test_hooks_that_start_together_agree_and_a_damaged_record_is_survived(data):
    kiln = repository("kiln")
    with ThreadPoolExecutor(8) as pool:
        [folder] = set(pool.map(project_folder, [kiln] * 8))
    with (data / "projects.jsonl").open("ab") as record:
        record.write(b'\n[1]\n{"path": 3}\n{"path": "/half\xff')
    git(kiln, "remote", "add", "origin", KILN)
    assert project_folder(kiln) == project_folder(repository("clone", KILN)) == folder
