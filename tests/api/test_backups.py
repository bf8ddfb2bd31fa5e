import stat
import sys

import pytest

from memex.domain import limits, times
from memex.runtime import backups
from memex.storage.sqlite import backups as copies
from tests.helpers import run, sql, wait_until, write_records

pytestmark = [pytest.mark.usefixtures("no_model"), pytest.mark.sqlite_only("PostgreSQL has its own backups")]

HOUR = times.DAY // 24


@pytest.fixture
def wait(monkeypatch):
    """Moves the clock on by so many microseconds."""
    real, passed = times.now, [0]
    monkeypatch.setattr(times, "now", lambda: real() + sum(passed))
    return passed.append


@pytest.mark.long
def test_a_command_leaves_the_backup_to_a_process_of_its_own(data, tmp_path):
    records = write_records(tmp_path / "in.jsonl", ({"text": f"Parcel {n}"} for n in range(60)))
    file = data / "kb" / "default.db"
    run("store", "The first note")
    with backups.locked(data):  # So no backup can finish, and a command that waited for one would hang.
        assert run("import", records).returncode == 0
        assert copies.rolling(file) == []
    wait_until(lambda: copies.rolling(file))
    [backup] = copies.rolling(file)
    assert sql(backup.file, "SELECT count(*) FROM sources") == [(61,)]
    assert sys.platform == "win32" or stat.S_IMODE(backup.file.stat().st_mode) == 0o600


def test_one_is_due_only_after_a_change_and_a_while(plain_kb, wait):
    context = plain_kb._context
    wait(HOUR)
    assert not backups.is_due(context)
    plain_kb.store("A note")
    assert backups.is_due(context)
    backups.take(context)
    wait(2 * HOUR)
    assert not backups.is_due(context)
    backups.take(context)
    plain_kb.store("Another note")
    assert not backups.is_due(context)
    wait(2 * HOUR)
    assert backups.is_due(context)


def test_a_few_are_kept_and_they_span_days(plain_kb, wait):
    plain_kb.store("A note")
    for _ in range(12):
        wait(7 * HOUR)
        newest = backups.take(plain_kb._context)
    oldest, middle, last = copies.rolling(plain_kb._context.db.file)
    assert (last.file, middle.taken_at - oldest.taken_at >= times.DAY) == (newest, True)
    assert last.taken_at - oldest.taken_at < 3 * times.DAY


@pytest.mark.parametrize("mib", [0, 1])
def test_the_setting_bounds_their_size(monkeypatch, request, wait, mib):
    monkeypatch.setenv("MEMEX_BACKUP_MIB", str(mib))
    kb = request.getfixturevalue("plain_kb")
    for number in range(4):
        kb.store(f"Note {number}")
        wait(times.DAY)
        if backups.is_due(kb._context):
            backups.take(kb._context)
    sizes = [backup.file.stat().st_size for backup in copies.rolling(kb._context.db.file)]
    assert (bool(sizes), len(sizes) < 3, sum(sizes) <= mib * limits.MIB) == (mib > 0, True, True)


@pytest.mark.parametrize("trash", [False, True])
def test_they_go_where_their_knowledge_base_goes(mx, data, trash):
    backups.take(mx.create_kb("work")._context)
    mx.delete_kb("work", trash=trash)
    assert [path.relative_to(data).parts[0] for path in data.rglob("*@rolling-*")] == (
        ["trash"] if trash else []
    )
