import sys

import pytest

import memex
from memex.domain import setting_files


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("postgresql://ada:sesame@db.example:5433/team", "postgresql://ada@db.example:5433/team"),
        ("postgres://ada:open:sesame@[::1]:5433,b.example/team", "postgres://ada@[::1]:5433,b.example/team"),
        (
            "postgresql://db.example/t?password=sesame&sslmode=require",
            "postgresql://db.example/t?sslmode=require",
        ),
        ("postgresql:///team?sslpassword=sesame", "postgresql:///team"),
        ("memories/of@home", "memories/of@home"),
    ],
)
def test_a_url_is_shown_without_its_password(url, shown):
    assert setting_files.printable_db(url) == shown


@pytest.mark.parametrize(
    "url",
    [
        "mysql://ada:sesame@db.example/team",
        "postgresql:/ada:sesame@db.example/team",
        "host=db.example password=sesame",
        "postgresql://ada:open@sesame@db.example/team",
        "postgresql://ada:sesame/1@db.example/team",
        "postgresql://db.example/team?password=open&sesame",
        "postgresql://ada:sesame/team",
    ],
)
def test_a_malformed_url_is_refused_unquoted_and_makes_no_folder(url, tmp_path):
    with pytest.raises(memex.InvalidInputError, match="URL") as refusal:
        memex.open(url)
    assert "sesame" not in str(refusal.value) + setting_files.printable_db(url)
    assert list((tmp_path / "work").iterdir()) == []


def test_a_missing_extra_is_named(monkeypatch, dead_url):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    for name in [name for name in sys.modules if name.startswith("memex.storage.postgres")]:
        monkeypatch.delitem(sys.modules, name)
    with pytest.raises(memex.StorageError, match=r"pip install 'memex-memory\[postgres\]'"):
        memex.open(dead_url.replace("http", "postgresql"))
