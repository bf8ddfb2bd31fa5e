"""What is particular to PostgreSQL: connections, locking, DDL types, and the keyword and vector indexes.

One knowledge base of a hundred million passages would need these changes:

- Writes take turns, which keeps the logs in commit order. Import in batches; beyond that, keep one turn and
  one log for each range of keys.
- The HNSW index would take about 120 GB. Partition it by position, and index signs of 48 bytes instead of
  vectors, rescoring from the log as the built-in index does.
- A term that 1% of passages hold has 4 MB of postings, all read by a search. Keep each block's best score,
  and skip the blocks that cannot reach the top.
- A filter's keys are listed in the process. Copy folder and date beside the vectors, and filter in the scan.
- One server answers all reads. Send searches to replicas, waiting there for the caller's last write.
- Embedding takes weeks on a few cores. Workers already share the queue: run many, on GPUs or a provider.
"""

from memex.domain.errors import StorageError

try:
    import psycopg  # noqa: F401
except ImportError:
    raise StorageError(
        "PostgreSQL needs the postgres extra; run: pip install 'memex-memory[postgres]'"
    ) from None
