"""Devices in one process, and what they must agree on."""

import json
import time
from collections import defaultdict

import memex
from memex.domain import names
from memex.storage.sync import record_parts
from memex.sync.directory import Directory
from memex.sync.encryption import Keys

PASSPHRASE = "seven seals on a slipway"
_TRUE_TIME = time.time_ns
# The graph and the numbers of passages are each device's own, so they are compared through their names.
_DERIVED = ("mentions", "claims", "pardons", "verdicts", "entities", "entity_names", "relations", "unsettled")


class Device:
    def __init__(self, home, db, directory, monkeypatch, hours_ahead=0):
        self.home, self.db, self.directory, self._monkeypatch = home, db, directory, monkeypatch
        self._ahead, self._is_acting = hours_ahead * 3600 * 10**9, False
        home.mkdir(exist_ok=True)
        self._act()
        self.mx = memex.open(db)

    def _act(self):
        self._monkeypatch.setenv("HOME", str(self.home))
        self._monkeypatch.setattr("platform.node", lambda: self.home.name)
        self._monkeypatch.setattr(time, "time_ns", lambda: _TRUE_TIME() + self._ahead)
        self._monkeypatch.setattr(names, "_last_tick", 0)

    @property
    def kb(self):
        """The knowledge base. From now on, the process has this device's home, name and clock."""
        self._act()
        return self.mx.kb()

    def join(self, **options):
        return self.kb.sync.run(self.directory, **options)

    def sync(self, **options):
        return self.kb.sync.run(**options)

    def texts(self, **filters):
        return sorted(source.preview for source in self.kb.ls(limit=1000, **filters))

    def export(self):
        """The rows of an export, without what each device numbers or derives for itself."""
        tables = defaultdict(list)
        with open(self.kb.export(self.home / "all.jsonl").path) as file:  # noqa: PTH123
            for line in map(json.loads, file):
                if (
                    (table := line.get("table"))
                    and table not in _DERIVED
                    and "memo://entity" not in str(line)
                ):
                    row = {
                        name: value for name, value in line["row"].items() if name not in record_parts.LOCAL
                    }
                    if table in ("passages", "turns"):
                        row |= {"key": None, "place": row["place"] and row["place"] % 2**32}
                    tables[table].append(row)
        ids = {row["id"] for table in ("sources", "facts") for row in tables[table]}
        ids |= {row["record_id"] for row in tables["erasures"]}
        tables["audit"] = [row for row in tables["audit"] if row["subject"][-36:] in ids]
        tables["reviews"] = [row for row in tables["reviews"] if row["kind"] != "clash"]
        tables["links"] = [
            row for row in tables["links"] if row["type"] == "contradicts"
        ]  # Decay makes the rest.
        return {table: sorted(rows, key=str) for table, rows in tables.items() if rows}

    def relations(self):
        """Those that hold in the end, since the devices' clocks differ on what holds now."""
        stated = self.kb.graph.relations(history=True, limit=1000)
        return sorted(relation.summary for relation in stated if not relation.invalid_at)

    def close(self):
        self.mx.close()


def settle(*devices):
    """Sync until no device has anything to send, which must not take long."""
    for _ in range(5):
        before = snapshot(devices[0].directory)
        for device in devices:
            device.sync()
        if snapshot(devices[0].directory) == before:
            return
    raise AssertionError("the devices keep sending")


def snapshot(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def decrypted(directory):
    """All that the files hold, as one text."""
    keys = Keys.from_passphrase(PASSPHRASE)
    found = (file.read(keys) for file in Directory(directory).files().values())
    return "\n".join(f"{contents.units}{contents.export.decode()}" for contents in found)
