import uuid

import pytest

from memex import InvalidInputError
from memex.domain import limits
from memex.domain.names import Address, check_folder, check_kb_id, new_id


def test_ids_are_uuid7_and_rise():
    ids = [new_id() for _ in range(5000)]
    assert ids == sorted(set(ids))
    assert {(uuid.UUID(each).version, uuid.UUID(each).variant) for each in ids} == {(7, uuid.RFC_4122)}


@pytest.mark.parametrize(
    "address", [Address("source", new_id()), Address("chunk", new_id(), 12)], ids=["source", "chunk"]
)
def test_an_address_survives_printing(address):
    assert Address.parse(str(address)) == address


@pytest.mark.parametrize(
    "text", ["memo://source/1", "memo://chunk/0190a2b3-0000-7000-8000-000000000000", "memo://"]
)
def test_a_malformed_address_is_refused(text):
    with pytest.raises(InvalidInputError, match="not an address"):
        Address.parse(text)


@pytest.mark.parametrize("kb_id", ["", "../up", "a/b", ".hidden", "x" * 65, "new\n"])
def test_bad_kb_ids(kb_id):
    with pytest.raises(InvalidInputError):
        check_kb_id(kb_id)


def test_folders_are_tidied():
    assert check_folder(" /work//api/ ") == "work/api"
    assert check_folder("/") == ""
    with pytest.raises(InvalidInputError):
        check_folder("work/../hobby")


def nested(levels):
    return {"a": nested(levels - 1)} if levels else 1


def test_metadata_limits():
    assert limits.check_metadata(nested(16)) == nested(16)
    circular = {}
    circular["a"] = circular["b"] = circular["c"] = circular
    for bad, cause in [
        (nested(17), "16 levels"),
        ({"a": "x" * 70_000}, "64 KiB"),
        ({"a": float("nan")}, "plain JSON"),
        ({"a": {1, 2}}, "plain JSON"),
        ([1], "JSON object"),
        (circular, "limit"),
    ]:
        with pytest.raises(InvalidInputError, match=cause):
            limits.check_metadata(bad)
