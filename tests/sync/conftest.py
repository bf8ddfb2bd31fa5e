from contextlib import ExitStack, closing

import pytest

from memex.sync import encryption
from tests.sync.devices import PASSPHRASE, Device


@pytest.fixture
def device(tmp_path, monkeypatch, no_model, new_db):
    """Makes a device with a home, a clock and a database of its own: `device("laptop", directory)`."""
    monkeypatch.setattr(encryption, "SCRYPT_COST", 16)
    monkeypatch.setenv("MEMEX_SYNC_PASSPHRASE", PASSPHRASE)
    with ExitStack() as opened:

        def make(name, directory=tmp_path / "shared", db=None, **details):
            made = Device(tmp_path / name, db or new_db(), directory, monkeypatch, **details)
            return opened.enter_context(closing(made))

        yield make


@pytest.fixture
def pair(device):
    """Two devices that have joined one directory."""
    devices = device("laptop"), device("desk")
    for joining in devices:
        joining.join()
    return devices
