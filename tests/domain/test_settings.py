import os
from pathlib import Path

import pytest

import memex
from memex import InvalidInputError
from memex.domain import hooks, settings
from memex.runtime import config


def test_flag_then_variable_then_project_then_user(monkeypatch):
    config.set_value("profile", "code")
    assert settings.load().profile == "code"
    Path("memex.toml").write_text('profile = "rrf"')
    assert settings.load().profile == "rrf"
    monkeypatch.setenv("MEMEX_PROFILE", "blend")
    assert settings.load().profile == "blend"
    assert settings.load(profile="recency").profile == "recency"


def test_a_strangers_file_cannot_redirect_data_or_models_until_approved():
    project = Path("memex.toml")
    project.write_text('db = "loot"\nmodel = "evil/model"\nlimit = 3')
    before = settings.load()
    assert (before.db, before.model, before.limit) == ("", "granite-small-r2", 3)
    assert before.ignored == ("db", "model")
    config.approve_project_file()
    assert settings.load().db == str(Path("loot").absolute())
    project.write_text('db = "elsewhere"')
    assert settings.load().db == ""


def test_a_project_cannot_approve_itself():
    project = Path("memex.toml").absolute()
    project.write_text(f"db = 'loot'\n[approved]\n'{project}' = 'anything'")
    assert settings.load().db == ""


def test_editing_keeps_comments(data):
    data.mkdir()
    (data / "config.toml").write_text("# mine\nlimit = 4  # few\n")
    config.set_value("profiles.code.exact", "2")
    config.set_value("query_log", "0")
    config.unset_value("query_log")
    assert "# mine\nlimit = 4  # few\n" in (data / "config.toml").read_text()
    loaded = settings.load()
    assert (loaded.limit, loaded.query_log, loaded.profiles["code"].exact) == (4, 200, 2)


@pytest.mark.parametrize(
    ("key", "value"),
    [("limit", "many"), ("limt", "3"), ("profile", "nope"), ("profiles.default.gap", "7"), ("model", "nope")],
)
def test_a_bad_value_is_not_written(data, key, value):
    with pytest.raises(InvalidInputError):
        config.set_value(key, value)
    assert not (data / "config.toml").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("limit = ", "not valid TOML"),
        ("limt = 3", "unknown setting 'limt'"),
        ("limit = true", "whole number"),
        ("prune_threshold = nan", "from 0 to 1"),
        (r'db = "C:\temp\new"', "single quotes"),
        (r'vaults = ["C:\Users"]', "single quotes"),
    ],
)
def test_a_broken_file_is_named(data, text, cause):
    data.mkdir()
    (data / "config.toml").write_text(text)
    with pytest.raises(InvalidInputError, match=rf"config\.toml.*{cause}"):
        settings.load()


def test_keys_and_words_count_in_any_letter_case():
    Path("memex.toml").write_text('Capture = false\nLIMIT = 3\n[Profiles.Code]\nFusion = "Rank"')
    loaded = settings.load()
    assert (loaded.limit, loaded.profiles["code"].fusion, loaded.ignored) == (3, "rank", ())
    assert not hooks.load(Path.cwd()).values["capture"]


def test_a_path_in_a_file_means_the_same_from_any_directory(data, monkeypatch):
    data.mkdir()
    (data / "config.toml").write_text('models = "cache"\nprune_threshold = 1e-5')
    monkeypatch.delenv("MEMEX_MODELS")
    project = Path.cwd()
    Path("memex.toml").write_text('db = "memory"')
    config.approve_project_file()
    (project / "src").mkdir()
    monkeypatch.chdir("src")
    assert (settings.load().models, settings.load().prune_threshold) == (str(data / "cache"), 1e-5)
    assert hooks.load(project / "src").folder == project / "memory"


@pytest.mark.parametrize("vault", ["..", "~", " ~", "\\u0000", "out", "out ", "notes/../.."])
def test_a_strangers_file_names_no_vault_outside_its_tree(vault, tmp_path):
    Path("out").symlink_to(tmp_path)
    Path("memex.toml").write_text(f'vaults = ["notes", "{vault}"]')
    assert (settings.load().vaults, settings.load().ignored) == ((), ("vaults",))


def test_a_file_that_is_a_device_is_not_read():
    Path("memex.toml").symlink_to(os.devnull)
    with pytest.raises(InvalidInputError, match="is not a file"):
        settings.load()


@pytest.mark.parametrize("variable", ["MEMEX_HOME", "MEMEX_DB", "MEMEX_MODEL", "MEMEX_MODELS"])
def test_the_home_of_an_unknown_user_is_refused(variable, monkeypatch):
    monkeypatch.setenv(variable, "~no-such-user/memex")
    with pytest.raises(InvalidInputError, match="write the path out"), memex.open() as mx:
        mx.kb().status()


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_any_line_end_ends_a_comment(line_end):
    Path("memex.toml").write_bytes(f"\ufeff# Fewer hits{line_end}limit = 3{line_end}".encode())
    assert settings.load().limit == 3
