import pytest

from tests.vault.files import write


@pytest.fixture
def root(tmp_path):
    (tmp_path / "notes").mkdir()
    return (tmp_path / "notes").resolve()


@pytest.fixture
def attach(plain_kb, root):
    """Writes files into the vault and gives the keyword-only knowledge base that it is attached to."""

    def attached(files):
        write(root, files)
        plain_kb.vaults.add(root, wait=False)
        return plain_kb

    return attached
