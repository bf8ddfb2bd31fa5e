import gzip
import io
import os
from pathlib import Path

import pytest

import memex
from memex.ingest.readers import registry
from tests.helpers import run_json


@pytest.fixture(autouse=True)
def _readers_are_restored(monkeypatch):
    monkeypatch.setattr(registry.READERS, "_registered", dict(registry.READERS._registered))
    monkeypatch.setattr(registry, "_detectors", dict(registry._detectors))


def read_packed(file):
    title, _, text = gzip.decompress(file.data).decode().partition("\n")
    return text, title


def documents(kb):
    return sorted((hit.title, hit.content) for hit in kb.search("kiln", kind="doc").results)


def test_a_registered_reader_reads_its_suffix_and_what_it_detects(plain_kb):
    memex.register_reader(".GZ", read_packed, detect=lambda file: file.data.startswith(b"\x1f\x8b"))
    Path("firing.gz").write_bytes(gzip.compress(b"Firing\nThe kiln peaks at noon."))
    plain_kb.ingest(Path("firing.gz"))
    plain_kb.ingest(io.BytesIO(gzip.compress(b"Cooling\nThe kiln cools overnight.")))
    assert documents(plain_kb) == [
        ("Cooling", "The kiln cools overnight."),
        ("Firing", "The kiln peaks at noon."),
    ]
    with pytest.raises(memex.InvalidInputError, match="is a file's name"):
        plain_kb.ingest("elsewhere.gz")


def test_a_registered_reader_replaces_a_built_in_one(plain_kb):
    memex.register_reader("pdf", lambda file: "The kiln, as scanned.")
    Path("scan.pdf").write_bytes(b"%PDF-1.7")
    plain_kb.ingest(Path("scan.pdf"))
    assert documents(plain_kb) == [("scan", "The kiln, as scanned.")]


@pytest.mark.parametrize(("read", "complaint"), [(read_packed, "BadGzipFile"), (len, "must be text")])
def test_a_failing_reader_names_the_file(plain_kb, read, complaint):
    memex.register_reader("gz", read)
    Path("broken.gz").write_bytes(b"not packed")
    with pytest.raises(memex.InvalidInputError, match=rf"broken\.gz.*{complaint}"):
        plain_kb.ingest(Path("broken.gz"))


def test_a_package_brings_a_reader_by_an_entry_point(plain_kb, tmp_path, monkeypatch):
    package = tmp_path / "site" / "backwards-1.dist-info"
    package.mkdir(parents=True)
    (package / "METADATA").write_text("Name: backwards\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[memex.readers]\nrev = backwards:read\n")
    (package.parent / "backwards.py").write_text("def read(file): return file.text()[::-1]")
    monkeypatch.setenv("PYTHONPATH", str(package.parent), prepend=os.pathsep)
    Path("note.rev").write_text("The kiln is lit"[::-1])
    run_json("ingest", "note.rev")
    assert documents(plain_kb) == [("note", "The kiln is lit")]
