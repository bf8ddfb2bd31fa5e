import itertools
import json
import os
import subprocess
import sys
import time
from contextlib import closing

import apsw

from tests.postgres import inspecting

MEMEX = [sys.executable, "-m", "memex"]


def found(kb, query, **options):
    return [hit.content for hit in kb.search(query, **options).results]


def run(*arguments, stdin=b"", **options):
    """The command line, in a process of its own."""
    done = subprocess.run(
        [*MEMEX, *map(str, arguments)], input=stdin, capture_output=True, timeout=200, **options
    )
    return subprocess.CompletedProcess(done.args, done.returncode, done.stdout.decode(), done.stderr.decode())


def run_json(*arguments, **options):
    done = run(*arguments, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def announced(server):
    """The JSON object that a server prints when it starts."""
    return json.loads("".join(itertools.takewhile(lambda line: line != "}\n", server.stdout)) + "}")


def start_python(code, *arguments):
    return subprocess.Popen(
        [sys.executable, "-c", code, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def on_postgres():
    """The URL of the test's database, when the suite runs there."""
    return url if "://" in (url := os.environ.get("MEMEX_DB", "")) else None


def sql(path, statement):
    """On PostgreSQL, the path of a knowledge base's file stands for its schema."""
    if (url := on_postgres()) and not path.exists():
        return inspecting.sql(url, path.stem, statement)
    with closing(apsw.Connection(str(path))) as connection:
        connection.set_busy_timeout(30_000)
        return connection.execute(statement).fetchall()


def counting_steps(tx):
    """Returns what gives the database's work since: rows read on PostgreSQL, instructions on SQLite."""
    if on_postgres():
        read = "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class"
        read += " WHERE relnamespace = current_schema()::regnamespace"
        before = tx.value(read)
        return lambda: tx.value(read) - before
    steps = []
    tx.connection.set_progress_handler(lambda: bool(steps.append(1)), 100)
    return lambda: tx.connection.set_progress_handler(None) or len(steps)


def files_holding(folder, text):
    """Read by another process: closing a database file here would drop this process's locks on it.

    On PostgreSQL, a schema with the text in any row counts as its knowledge base's file.
    """
    code = (
        "import pathlib, sys\n"
        "for path in pathlib.Path(sys.argv[1]).rglob('*'):\n"
        "    if path.is_file() and sys.argv[2].lower().encode() in path.read_bytes().lower():\n"
        "        print(path.name)"
    )
    child = start_python(code, folder, text)
    output, errors = child.communicate()
    assert child.returncode == 0, errors
    schemas = inspecting.holding(url, text) if (url := on_postgres()) else []
    return output.split() + [f"{kb_id}.db" for kb_id in schemas]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def write_records(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records), "utf-8")
    return path


def holding(kb, **options):
    return {relation.summary for relation in kb.graph.relations(**options)}
