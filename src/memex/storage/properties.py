"""A knowledge base's own settings and counters."""

from collections.abc import Sequence

from memex.storage.database import Transaction


def get_all(tx: Transaction) -> dict[str, str]:
    return {row["name"]: row["value"] for row in tx.rows("SELECT name, value FROM properties")}


def put(tx: Transaction, **values: str | None) -> None:
    """Set properties. A value of None removes one."""
    tx.run("DELETE FROM properties WHERE name IN :names", names=list(values))
    tx.insert("properties", [{"name": name, "value": v} for name, v in values.items() if v is not None])


def counter(tx: Transaction, name: str) -> int:
    return int(tx.value("SELECT value FROM counters WHERE name = :name", name=name) or 0)


def advance(tx: Transaction, name: str, amount: int) -> int:
    """Add to a counter, and return its new value."""
    total: int = tx.value(
        "INSERT INTO counters (name, value) VALUES (:name, :amount)"
        " ON CONFLICT (name) DO UPDATE SET value = counters.value + :amount RETURNING value",
        name=name,
        amount=amount,
    )
    return total


def take_numbers(tx: Transaction, name: str, count: int) -> range:
    """Reserve numbers that were never given out. They rise in the order in which transactions commit."""
    last = advance(tx, name, count)
    return range(last - count + 1, last + 1)


def renumber(tx: Transaction, name: str, numbers: Sequence[int]) -> dict[int, int]:
    """Map rising numbers from elsewhere to new ones. If none was given out yet, they stay as they are."""
    if numbers and not counter(tx, name):
        advance(tx, name, numbers[-1])
        return {number: number for number in numbers}
    return dict(zip(numbers, take_numbers(tx, name, len(numbers)), strict=True))


def vector_generation(tx: Transaction) -> int:
    """Return a number that changes when vectors go without an entry in the log. Indexes then start again."""
    return counter(tx, "vector_generation")


def start_vector_generation(tx: Transaction) -> None:
    advance(tx, "vector_generation", 1)
