"""Other memory products on the same questions as Memex, each in a virtual environment of its own."""

from benchmarks.peers.environment import PEERS
from benchmarks.peers.locomo import ask

__all__ = ["PEERS", "ask"]
