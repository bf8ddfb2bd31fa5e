"""A knowledge base's place among the devices that sync through a directory."""

import json
import platform
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from memex.storage import properties
from memex.storage.database import Transaction
from memex.sync.versions import Device

_PROPERTY = "sync"


@dataclass(kw_only=True)
class Membership:
    """`location`, `machine` and `inode` tell this database from a copy of it.

    `retired` are the devices whose files this one has taken over. `projects` has the fingerprint that each of
    this machine's had at the last sync.
    """

    directory: str
    device: str
    location: str
    machine: str = field(default_factory=platform.node)
    inode: int = 0
    folders: list[str] = field(default_factory=list)
    retired: list[str] = field(default_factory=list)
    projects: dict[str, dict[str, Any]] = field(default_factory=dict)
    error: str | None = None

    @classmethod
    def load(cls, tx: Transaction) -> Self | None:
        stored = properties.get_all(tx).get(_PROPERTY)
        return cls(**json.loads(stored)) if stored else None

    def save(self, tx: Transaction) -> None:
        properties.put(tx, **{_PROPERTY: json.dumps(asdict(self))})

    @staticmethod
    def drop(tx: Transaction) -> None:
        properties.put(tx, **{_PROPERTY: None})

    def as_device(self) -> Device:
        return Device(self.device, tuple(self.folders))

    def is_at(self, location: str, inode: int) -> bool:
        """False for a copy. A laptop's name changes with its network, and a file's inode with a repair.

        A file that is gone from its former place on this machine was moved, and is no copy.
        """
        is_same_machine = platform.node() == self.machine
        if location == self.location:
            return is_same_machine or 0 != inode == self.inode
        return is_same_machine and bool(self.inode) and not Path(self.location).exists()
