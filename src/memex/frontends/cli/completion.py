"""Printing and installing our shell completion scripts."""

from importlib.resources import files
from pathlib import Path

import shellingham
import typer

COMPLETION_FLAGS = ("--install-completion", "--show-completion")

_SCRIPT_PATHS = {
    "bash": ".bash_completions/memex.sh",
    "zsh": ".zfunc/_memex",
    "fish": ".config/fish/completions/memex.fish",
}


def handle_completion_flag(flag: str) -> bool:
    """Print or install our script for the current shell. Return False to leave another shell to Typer.

    With Typer's own scripts, zsh does nothing on the first Tab, and fish starts Memex on every key.
    """
    try:
        shell, _ = shellingham.detect_shell()
    except shellingham.ShellDetectionFailure:
        return False
    if shell not in _SCRIPT_PATHS:
        return False
    script = (files(__package__) / "completions" / f"memex.{shell}").read_text("utf-8")
    if flag == "--show-completion":
        typer.echo(script, nl=False)
    else:
        typer.secho(f"{shell} completion installed in {_install_script(shell, script)}", fg="green")
        typer.echo("Completion will take effect once you restart the terminal")
    return True


def _install_script(shell: str, script: str) -> Path:
    """Write the script where the shell will load it, and return that path."""
    path = Path.home() / _SCRIPT_PATHS[shell]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(script, "utf-8", newline="\n")
    if shell == "bash":
        _append_once(".bashrc", f"source '{path}'")
    elif shell == "zsh":
        _append_once(".zshrc", "fpath+=~/.zfunc; autoload -Uz compinit; compinit")
        _append_once(".zshrc", "zstyle ':completion:*' menu select", marker="zstyle")
    return path


def _append_once(name: str, line: str, marker: str | None = None) -> None:
    """Append a line to a file in the home folder, unless the file already has `marker`, or else the line."""
    path = Path.home() / name
    if not path.is_file() or (marker or line).encode() not in path.read_bytes():
        with path.open("ab") as file:
            file.write(f"\n{line}\n".encode())
