"""Vaults on disk."""


def write(root, files):
    for path, content in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content if isinstance(content, bytes) else content.encode())


def snapshot(root):
    """Every file's bytes, hidden ones too."""
    return {
        file.relative_to(root).as_posix(): file.read_bytes() for file in root.rglob("*") if file.is_file()
    }


def text(root, path):
    return (root / path).read_bytes().decode()


def paths(kb, *keywords, **options):
    return [note.path for note in kb.vaults.search(keywords=keywords, **{"limit": 100} | options).notes]
