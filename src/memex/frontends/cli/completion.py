"""Shell completion: printing and installing the scripts, and answering them.

Users keep the script that they once installed, so the variables that it sets and the form of the answers
must not change. That is why they are not Click's own.
"""

import os
import re
import subprocess
from importlib.resources import files
from pathlib import Path

import click
import shellingham
from click.shell_completion import CompletionItem, ShellComplete, split_arg_string

from memex.domain.errors import InvalidInputError

_SCRIPT_PATHS = {
    "bash": ".bash_completions/memex.sh",
    "zsh": ".zfunc/_memex",
    "fish": ".config/fish/completions/memex.fish",
}
_POWERSHELLS = ("powershell", "pwsh")
_ASK_FOR_PROFILE = "[Console]::OutputEncoding = [Text.UTF8Encoding]::new(); $PROFILE"


def typed_words(shell: str) -> tuple[list[str], str]:
    """Return the whole words that follow `memex`, and the one that is being typed."""
    if shell == "bash":
        words, place = split_arg_string(os.environ["COMP_WORDS"]), int(os.environ["COMP_CWORD"])
        return words[1:place], "".join(words[place : place + 1])
    line = os.environ.get("_TYPER_COMPLETE_ARGS", "")
    words = split_arg_string(line)[1:]
    if shell in _POWERSHELLS:
        is_in_a_word = bool(os.environ.get("_TYPER_COMPLETE_WORD_TO_COMPLETE"))
    else:
        is_in_a_word = not line.endswith(" ")
    return (words[:-1], words[-1]) if words and is_in_a_word else (words, "")


def answer(shell: str, root: click.Command, session: object) -> str:
    """Return the completions as the shell's script reads them. The shell finds files by itself."""
    found = ShellComplete(root, {"obj": session}, "memex", "").get_completions(*typed_words(shell))
    lines = "\n".join(_line(shell, offer) for offer in found if offer.type == "plain")
    if shell == "zsh":
        return f"_arguments '*: :(({lines}))'" if lines else "_files"
    return lines


def _line(shell: str, offer: CompletionItem) -> str:
    parts = [offer.value, " ".join(offer.help.split())] if offer.help else [offer.value]
    if shell == "zsh":
        return ":".join(map(_quoted_for_zsh, parts))
    if shell in _POWERSHELLS:
        return f"{offer.value}:::{offer.help or ' '}"
    return "\t".join(parts) if shell == "fish" else offer.value


def _quoted_for_zsh(text: str) -> str:
    escaped = re.sub("[$`]", r"\\\g<0>", re.sub("['\"]", r"\g<0>\g<0>", text)).replace(":", r"\\:")
    return f'"{escaped}"'


def show_script() -> None:
    click.echo(_script(_current_shell()), nl=False)


def install_script() -> None:
    """Write the script where the current shell will load it."""
    shell = _current_shell()
    script, home = _script(shell), Path.home()
    if shell in _POWERSHELLS:
        asked = [shell, "-NoProfile", "-Command", _ASK_FOR_PROFILE]
        path = Path(subprocess.check_output(asked, encoding="utf-8").strip())
        path.parent.mkdir(parents=True, exist_ok=True)
        _append_once(path, script, marker="_MEMEX_COMPLETE")
    else:
        path = home / _SCRIPT_PATHS[shell]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(script, "utf-8", newline="\n")
    if shell == "bash":
        _append_once(home / ".bashrc", f"source '{path}'")
    elif shell == "zsh":
        _append_once(home / ".zshrc", "fpath+=~/.zfunc; autoload -Uz compinit; compinit")
        _append_once(home / ".zshrc", "zstyle ':completion:*' menu select", marker="zstyle")
    click.secho(f"{shell} completion installed in {path}", fg="green")
    click.echo("Completion will take effect once you restart the terminal")


def _current_shell() -> str:
    try:
        return str(shellingham.detect_shell()[0])
    except shellingham.ShellDetectionFailure:
        return "an unknown shell"


def _script(shell: str) -> str:
    if shell not in (*_SCRIPT_PATHS, *_POWERSHELLS):
        raise InvalidInputError(f"completion works in bash, zsh, fish and PowerShell, and this is {shell}")
    suffix = "ps1" if shell in _POWERSHELLS else shell
    return (files(__package__) / "completions" / f"memex.{suffix}").read_text("utf-8")


def _append_once(path: Path, text: str, marker: str | None = None) -> None:
    """Append lines to a file, unless it already has `marker`, or else those lines."""
    if not path.is_file() or (marker or text).encode() not in path.read_bytes():
        with path.open("ab") as file:
            file.write(f"\n{text}\n".encode())
