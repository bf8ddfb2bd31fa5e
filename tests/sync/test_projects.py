"""A project is the same on each device, whatever its path."""

import subprocess

import pytest

from memex.ingest.projects import project_folder
from tests.sync.devices import settle


def git(directory, *arguments):
    author = ["-c", "user.name=Wren", "-c", "user.email=wren@example.com"]
    subprocess.run(["git", *author, "-C", directory, *arguments], check=True, capture_output=True)


def repository(path, message):
    path.mkdir(parents=True)
    git(path, "init")
    git(path, "commit", "--allow-empty", "-m", message)
    return path


def store_in(device, directory, text):
    kb = device.kb
    kb.store(text, folder=project_folder(directory))


def texts_in(device, directory):
    device.kb  # noqa: B018 (It switches to that device's home.)
    return device.texts(folder=project_folder(directory))


@pytest.mark.parametrize("was_used_before", [False, True])
def test_a_repository_without_a_remote_is_known_by_its_history(pair, was_used_before):
    laptop, desk = pair
    kiln, clone = repository(laptop.home / "code" / "kiln", "Start the kiln"), desk.home / "oven"
    git(desk.home, "clone", kiln, clone)
    unrelated = repository(desk.home / "other" / "kiln", "Another start")
    store_in(laptop, kiln, "Kiln uses Redis")
    if was_used_before:
        store_in(desk, clone, "Kiln uses Docker")
    laptop.sync(), desk.sync()
    expected = ["Kiln uses Docker", "Kiln uses Redis"][not was_used_before :]
    assert (texts_in(desk, clone), texts_in(desk, unrelated)) == (expected, [])
    settle(laptop, desk)
    assert texts_in(laptop, kiln) == expected
    assert laptop.export() == desk.export()


def test_a_plain_directory_is_known_by_its_path_from_home_and_a_move_holds(pair):
    for each in pair:
        (each.home / "notes").mkdir()
        store_in(each, each.home / "notes", f"Written on the {each.home.name}")
    settle(*pair)
    kb = pair[0].kb
    kb.move_folder(project_folder(pair[0].home / "notes"), "projects/zebra")
    settle(*pair)
    for each in pair:
        assert len(texts_in(each, each.home / "notes")) == 2
        assert list(each.kb.folders()) == ["projects/zebra"]
