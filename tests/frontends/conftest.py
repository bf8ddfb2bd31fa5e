import io
import json

import pytest

from memex.frontends.cli import app


@pytest.fixture
def cli(capsys, no_model, monkeypatch):
    """In this process, which is many times faster. It returns standard output, or the error line."""

    def call(*arguments, code=0, stdin=b""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as ended:
            app.run(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert ended.value.code == code, err
        if code == 1:
            assert (out.strip(), len(err.rpartition("[y/N]:")[2].strip().splitlines())) == ("", 1)
        return err if code else json.loads(out) if "--json" in arguments else out

    return call
