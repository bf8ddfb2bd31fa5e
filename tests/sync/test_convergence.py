"""Three devices make random changes, while the carrier and their clocks misbehave and syncs are killed."""

import os
import platform
import random
from contextlib import suppress
from itertools import count

import pytest

import memex
from memex.storage.sync import ledger
from memex.sync import sending
from memex.sync.directory import Directory
from tests.helpers import files_holding
from tests.sync.devices import decrypted, snapshot

FOLDERS = ("", "projects/kiln", "projects/atlas")
NAMES, TOOLS = ("Kiln", "Atlas", "Sonar"), ("Redis", "Kafka", "Postgres")


class Killed(BaseException):
    pass


class Carrier:
    """Each device has its own copy of the directory, and hears of the others' files in any order."""

    def __init__(self, devices, dice):
        self._dice, self._live = dice, {}
        self._seen = {device: {} for device in devices}
        self._due = {device: [] for device in devices}

    def collect(self, device):
        now, before = snapshot(device.directory), self._seen[device]
        for path in sorted(before.keys() | now.keys()):
            if now.get(path) != before.get(path):
                self._publish(path, now.get(path), but=device)
                if path in now and self._dice.random() < 0.1:
                    self._publish(path.with_stem(f"{path.stem} (conflicted copy)"), now[path])
        self._seen[device] = now

    def _publish(self, path, data, but=None):
        self._live[path] = data
        for device in self._due.keys() - {but}:
            self._due[device].append((path, data))

    def deliver_some(self, device):
        due = self._due[device]
        self._dice.shuffle(due)
        for path, data in due[: self._dice.randint(0, len(due))]:
            fate = self._dice.random()
            self._put(device, path, data[: self._dice.randrange(len(data))] if data and fate < 0.2 else data)
            if fate > 0.35:  # Or else it comes again.
                due.remove((path, data))

    def deliver_all(self, device):
        self._due[device].clear()
        for path, data in self._live.items():
            if self._seen[device].get(path) != data:
                self._put(device, path, data)

    def _put(self, device, path, data):
        file = device.directory / path
        if data is None:
            file.unlink(missing_ok=True)
            self._seen[device].pop(path, None)
        else:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(data)
            self._seen[device][path] = data


class Person:
    """Makes random changes, and remembers which texts were acknowledged for each record."""

    def __init__(self, dice, export):
        self._dice, self._numbers = dice, count()
        self.markers, self.erased, self._export = {}, set(), export
        self._importers = set()

    def act(self, kb):
        actions = [self.store] * 3 + [self.remember, self.talk, self.repeat, self.ingest, self.edit_graph]
        actions += [self.revise] * 2 + [self.change] * 5 + [self.supersede, self.erase]
        actions += [self.put, self.chat, self.keep_up, self.move_folder, self.carry_by_hand, self.in_a_scope]
        # The record may have been forgotten, or be of the wrong kind.
        with suppress(memex.InvalidInputError, memex.NotFoundError, IndexError):
            self._dice.choice(actions)(kb)

    def _write(self, write):
        marker = f"zq{next(self._numbers)}x"
        uri = write(f"{self._dice.choice(NAMES)} uses {self._dice.choice(TOOLS)}. See {marker}.").uri
        self.markers.setdefault(uri, []).append(marker)

    def _record(self):
        return self._dice.choice(list(self.markers)[-8:])

    def store(self, kb):
        details = {"folder": self._dice.choice(FOLDERS), "trust": self._dice.choice(("agent", "user"))}
        self._write(lambda text: kb.store(text, tags=[text[-8:]], metadata={"of": text}, **details))

    def remember(self, kb):
        evidence = self._record() if self.markers and self._dice.random() < 0.5 else None
        kb.remember(f"Ferry {next(self._numbers)} has left", evidence=evidence)
        self._write(kb.remember)

    def talk(self, kb):
        kb.import_records([{"speaker": "Wren", "text": f"Tide {next(self._numbers)}", "thread": "dock"}])

    def repeat(self, kb):
        self._dice.choice((kb.store, kb.remember))(f"The {self._dice.choice(TOOLS)} shed is green")

    def ingest(self, kb):
        kb.ingest(f"Chart {next(self._numbers)}", uri="chart")

    def put(self, kb):
        key = self._dice.choice(NAMES)
        if self._dice.random() < 0.8:
            kb.values.put(["prefs"], key, {"text": f"Berth {next(self._numbers)}"})
        else:
            kb.values.delete(["prefs"], key)

    def chat(self, kb):
        """Add the start of one conversation, which other devices may have more or less of."""
        turns = [{"role": ("user", "assistant")[n % 2], "content": f"Sounding {n} is fine"} for n in range(6)]
        kb.chat.add(turns[: self._dice.randint(1, 6)], conversation="quay")

    def keep_up(self, kb):
        steps = [kb.upkeep.decay, kb.upkeep.restore, lambda: kb.upkeep.prune(1.0)]
        self._dice.choice(steps)()

    def move_folder(self, kb):
        kb.move_folder(*self._dice.sample(FOLDERS[1:], 2))

    def carry_by_hand(self, kb):
        if self._export.exists():
            kb.import_records(self._export)
            self._export.unlink()
            self._importers.add(platform.node())
        else:
            kb.export(self._export)

    def in_a_scope(self, kb):
        scoped = kb.scoped("users", "wren")
        scoped.store(
            f"Wren has locker {next(self._numbers)}"
        ) if self._dice.random() < 0.8 else scoped.erase()

    def revise(self, kb):
        self._write(lambda text: kb.update(self._record(), text))

    def supersede(self, kb):
        uri = self._record()
        self._write(lambda text: kb.remember(text, supersedes=uri, folder=kb.describe(uri).folder))

    def change(self, kb):
        uri = self._record()
        changes = [kb.pin, kb.mute, kb.promote, kb.demote, kb.forget, kb.restore, kb.restore, kb.read]
        changes += [lambda uri: kb.pin(uri, undo=True), lambda uri: kb.move(uri, self._dice.choice(FOLDERS))]
        self._dice.choice(changes)(uri)

    def erase(self, kb):
        uri = self._record()
        gone = kb.delete(uri) if self._dice.random() < 0.5 else kb.forget(uri, redact=True)
        self.erased |= {gone.uri, *gone.also}

    def edit_graph(self, kb):
        one, other = self._dice.sample(NAMES, 2)
        edits = [
            lambda: kb.graph.merge(one, other),
            # After an import, this could part two namesakes, which only that device has.
            lambda: platform.node() in self._importers or kb.graph.unmerge(one),
            lambda: kb.graph.alias(one, f"{one} Prime"),
            lambda: kb.forget(self._dice.choice(kb.graph.relations()).uri),
        ]
        self._dice.choice(edits)()


def sync_until_killed(device, steps, monkeypatch):
    """End a sync before or after one of its steps, with no chance to tidy up."""
    left = count(steps, -1)

    def deadly(step):
        def call(*arguments, **named):
            if not next(left):
                raise Killed
            result = step(*arguments, **named)
            if not next(left):
                raise Killed
            return result

        return call

    with monkeypatch.context() as patch, suppress(Killed):
        for owner, name in [
            (Directory, "write"),
            (Directory, "remove"),
            (ledger, "put_file"),
            (ledger, "hold"),
        ]:
            patch.setattr(owner, name, deadly(getattr(owner, name)))
        assert "could not be merged" not in str(device.sync().status.stuck)


def converge(device, tmp_path, monkeypatch, seed, steps):
    monkeypatch.setattr(sending, "MAX_UNITS_A_FILE", 12)
    monkeypatch.setattr(sending, "MAX_SMALL_FILES", 4)
    dice = random.Random(seed)
    devices = [
        device(name, tmp_path / f"seen-by-{name}", hours_ahead=hours)
        for name, hours in [("laptop", 0), ("desk", 24 * 400), ("attic", -24 * 90)]
    ]
    carrier, person = Carrier(devices, dice), Person(dice, tmp_path / "carried.jsonl")
    for joining in devices:
        # An entity that nothing mentions for a while is dropped, with what was decided about it.
        joining.kb.remember(f"{joining.home.name} has heard of them", about=NAMES)
        joining.join()
        carrier.collect(joining)
    for _ in range(steps):
        acting = dice.choice(devices)
        for _ in range(dice.randint(0, 3)):
            person.act(acting.kb)
        carrier.deliver_some(acting)
        with suppress(memex.NotFoundError):  # The carrier has taken every file for the moment.
            sync_until_killed(acting, dice.randrange(30), monkeypatch)
        carrier.collect(acting)

    for _ in range(7):
        before = [snapshot(acting.directory) for acting in devices]
        for acting in devices:
            carrier.deliver_all(acting)
            acting.sync()
            carrier.collect(acting)
        if [snapshot(acting.directory) for acting in devices] == before:
            break
    else:
        pytest.fail("the devices keep sending")

    newcomer = device("newcomer", devices[0].directory)
    newcomer.join()
    first = devices[0].export()
    for other in [*devices[1:], newcomer]:
        assert other.export() == first
        assert other.kb.status().sync.stuck == []
        assert other.relations() == devices[0].relations()
    in_files, exported = decrypted(devices[0].directory), str(first)
    for uri, markers in person.markers.items():
        for marker in markers:
            assert (marker in exported) == (marker in in_files) == (uri not in person.erased)
    erased = [marker for uri in person.erased for marker in person.markers.get(uri, ())]
    for acting in devices if erased else ():
        monkeypatch.setenv("MEMEX_DB", acting.db)
        place = acting.home if "://" in acting.db else acting.db
        assert not files_holding(place, min(erased))


@pytest.mark.parametrize("seed", [1])
def test_devices_end_with_equal_exports(device, tmp_path, monkeypatch, seed):
    converge(device, tmp_path, monkeypatch, seed, steps=25)


@pytest.mark.long
@pytest.mark.sqlite_only("the quick one runs there")
@pytest.mark.parametrize("seed", range(100, 100 + int(os.environ.get("SYNC_SEEDS", "4"))))
def test_devices_end_with_equal_exports_after_longer_lives(device, tmp_path, monkeypatch, seed):
    converge(device, tmp_path, monkeypatch, seed, steps=70)
