"""The agents of the tests: replies for a scripted model, and a stand-in for Claude Code."""

import re
import sys
from pathlib import Path

HERE = Path(__file__).parent
MANUAL = b"# Kiln manual\n\nThe firing limit is 10 pots.\n"


def call(tool, path="", text="", old="", offset=0):
    return {"tool": tool, "path": path, "old": old, "text": text, "offset": offset}


def calls(*made):
    return {"calls": list(made)}


def finish(text="Done."):
    return call("finish", text=text)


def page(title, claim, source, *related):
    links = "".join(f"- [[{each}]]\n" for each in related)
    return f"# {title}\n\n{claim} [[{source}]].\n\n## Related\n" + f"\n{links}" * bool(links)


def asked(request):
    return request.body["messages"][1]["content"]


def source_in(request):
    """The first source that an ingest was given."""
    return re.search(r"into the wiki:\n\n- wiki/(\S+)", asked(request))[1]


def writes_a_page(request):
    """One for each source, named after it."""
    source = source_in(request)
    name = Path(source).stem.split("-", 2)[2]
    return calls(
        call("write", f"wiki/concepts/{name}.md", page(name.title(), "It matters", source)), finish()
    )


def snapshot(folder):
    """Every file and link, with its bytes."""
    return {
        path.relative_to(folder).as_posix(): path.readlink() if path.is_symlink() else path.read_bytes()
        for path in Path(folder).rglob("*")
        if path.is_symlink() or path.is_file()
    }


def install_claude(folder, behaviour, python=sys.executable):
    """The agent's environment is filtered, so what it is to do becomes part of its program."""
    samples = {path.stem: path.read_text() for path in (HERE / "samples").iterdir()}
    program = Path(folder, "claude")
    prelude = (HERE / "claude_stand_in.py").read_text()
    program.write_text(f"#!{python} -S\n{prelude}\nSAMPLES.update({samples!r})\n{behaviour}\n")
    program.chmod(0o755)


def is_running(token):
    """Whether any process has this word among its arguments."""
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if token.encode() in file.read_bytes().split(b"\0"):
                return True
        except OSError:
            continue
    return False
