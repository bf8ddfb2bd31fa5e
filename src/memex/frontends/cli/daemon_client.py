"""A client of the shared daemon, with the methods of `mx.wikis` and `kb.wiki` that the commands use."""

import builtins
import os
from collections.abc import Sequence
from typing import Any, TypeVar

import httpx2
from pydantic import TypeAdapter

from memex.domain.errors import MemexError, one_line
from memex.domain.names import check_kb_id
from memex.domain.records import Progress, no_progress
from memex.domain.untrusted import object_in, text_in
from memex.domain.vaults import PageChange, WikiInfo, WikiJob

Record = TypeVar("Record")


class Daemon:
    """Stands in for `mx.wikis`, over the daemon's Unix socket."""

    def __init__(self, socket: str) -> None:
        if os.name == "nt":
            raise MemexError("the shared daemon needs Linux or macOS; unset MEMEX_SOCKET")
        self._socket = os.path.expanduser(socket)  # noqa: PTH111 (Path would raise for an unknown user)
        self._client = httpx2.Client(
            transport=httpx2.HTTPTransport(uds=self._socket),
            base_url="http://localhost/api/v1",
            timeout=httpx2.Timeout(None, connect=10),
            trust_env=False,
        )

    def close(self) -> None:
        self._client.close()

    def send(self, method: str, path: str, **request: Any) -> Any:
        """Send a request to a path under /wikis, and return the JSON of its answer."""
        try:
            response = self._client.request(method, f"/wikis{path}", **request)
        except (httpx2.HTTPError, OSError) as error:
            raise MemexError(
                f"no daemon answers at {self._socket} ({one_line(error)}); start it, or unset MEMEX_SOCKET"
            ) from None
        if not response.is_success:
            raise MemexError(text_in(object_in(response.text), "error") or f"HTTP {response.status_code}")
        return response.json()

    def create(self, wiki_id: str, *, name: str | None) -> "DaemonWiki":
        return DaemonWiki(self, self.send("POST", "", json={"id": wiki_id, "name": name})["id"])

    def list(self) -> builtins.list[WikiInfo]:
        return _parse(list[WikiInfo], self.send("GET", "")["wikis"])

    def destroy(self, wiki_id: str, *, keep_data: bool) -> None:
        self.send("DELETE", f"/{check_kb_id(wiki_id)}", params={"keep_data": keep_data})

    def chown(self, wiki_id: str, uid: int) -> None:
        self.send("POST", f"/{check_kb_id(wiki_id)}/chown", json={"uid": uid})


class DaemonWiki:
    """Stands in for `kb.wiki`."""

    def __init__(self, daemon: Daemon, wiki_id: str) -> None:
        self._daemon, self.id = daemon, check_kb_id(wiki_id)

    def info(self) -> WikiInfo:
        return _parse(WikiInfo, self._send("GET", ""))

    def configure(self, **changes: Any) -> WikiInfo:
        return _parse(WikiInfo, self._send("PUT", "/config", json=changes))

    def login(self, key: str) -> None:
        self._send("POST", "/credentials", json={"key": key})

    def upload(self, filename: str, data: bytes) -> str:
        return str(self._send("POST", "/files", params={"filename": filename}, content=data)["path"])

    def ingest(self, *, uploaded: Sequence[str], review: bool, wait: bool) -> WikiJob:
        return self._submit(wait, kind="ingest", sources=uploaded, review=review)

    def query(self, question: str, *, save: bool, review: bool, wait: bool) -> WikiJob:
        return self._submit(wait, kind="query", question=question, save=save, review=review)

    def lint(self, *, review: bool, wait: bool) -> WikiJob:
        return self._submit(wait, kind="lint", review=review)

    def job(self, number: int) -> WikiJob:
        return _parse(WikiJob, self._send("GET", f"/jobs/{number}"))

    def jobs(self, *, limit: int) -> list[WikiJob]:
        return _parse(list[WikiJob], self._send("GET", "/jobs", params={"limit": limit})["jobs"])

    def wait(self, number: int, *, progress: Progress = no_progress) -> WikiJob:
        return _parse(WikiJob, self._send("GET", f"/jobs/{number}", params={"wait": True}))

    def diff(self, number: int) -> list[PageChange]:
        return _parse(list[PageChange], self._send("GET", f"/jobs/{number}/diff")["changes"])

    def apply(self, number: int) -> WikiJob:
        return _parse(WikiJob, self._send("POST", f"/jobs/{number}/apply"))

    def revert(self, number: int) -> WikiJob:
        return _parse(WikiJob, self._send("POST", f"/jobs/{number}/revert"))

    def logs(self, *, tail: int) -> list[str]:
        return _parse(list[str], self._send("GET", "/logs", params={"tail": tail})["entries"])

    def _submit(self, wait: bool, **job: Any) -> WikiJob:
        return _parse(WikiJob, self._send("POST", "/jobs", params={"wait": wait}, json=job))

    def _send(self, method: str, path: str, **request: Any) -> Any:
        return self._daemon.send(method, f"/{self.id}{path}", **request)


def _parse(kind: type[Record], value: Any) -> Record:
    return TypeAdapter(kind).validate_python(value)
