import builtins
import importlib
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import memex

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))

UNIX_MODULES = {"crypt", "curses", "fcntl", "grp", "posix", "pty", "pwd", "readline", "resource", "syslog"}
UNIX_MODULES |= {"termios", "tty"}
UNIX_NAMES = {
    "os": "chown fchown fork geteuid getgid getloadavg getpgid getuid killpg mkfifo openpty pread setsid "
    "statvfs sysconf uname wait4 O_CLOEXEC O_DIRECTORY O_NOFOLLOW O_NONBLOCK WNOHANG",
    "select": "epoll poll",
    "signal": "alarm setitimer ITIMER_REAL SIGALRM SIGCHLD SIGHUP SIGKILL SIGPIPE SIGQUIT SIGUSR1",
    "socket": "AF_UNIX SO_PEERCRED SO_REUSEPORT",
    "_socket": "AF_UNIX",
    "socketserver": "ForkingMixIn ThreadingUnixStreamServer UnixStreamServer",
}


def sources():
    src = Path(memex.__file__).parents[1]
    return {
        ".".join(path.relative_to(src).with_suffix("").parts).removesuffix(".__init__"): path.read_text(
            "utf-8"
        )
        for path in (src / "memex").rglob("*.py")
    }


def as_on_windows(name, *rest):
    if name.partition(".")[0] in UNIX_MODULES:
        raise ModuleNotFoundError(f"Windows has no module {name}")
    module = __import__(name, *rest)
    if lacking := UNIX_NAMES.get(module.__name__, "").split():
        return SimpleNamespace(**{key: value for key, value in vars(module).items() if key not in lacking})
    return module


def run_as_on_windows(code, name):
    """Only this module's own imports are held to it: libraries choose theirs by the real platform."""
    namespace = {
        key: value for key, value in vars(importlib.import_module(name)).items() if key.startswith("__")
    }
    exec(code, namespace | {"__builtins__": vars(builtins) | {"__import__": as_on_windows}})


def test_every_module_imports_without_what_windows_lacks():
    """Importing all takes seconds, and one that names none of these cannot need them."""
    lacking = UNIX_MODULES.union(*map(str.split, UNIX_NAMES.values()))
    suspects = {name: text for name, text in sources().items() if lacking & set(re.findall(r"\w+", text))}
    assert "memex.domain.reports" in suspects
    for name, text in suspects.items():
        run_as_on_windows(text, name)


@pytest.mark.parametrize("code", ["import fcntl", "from os import getuid", "import signal; signal.SIGKILL"])
def test_that_check_can_fail(code):
    with pytest.raises((ImportError, AttributeError)):
        run_as_on_windows(code, "memex")


def test_every_dependency_is_imported_and_every_import_is_declared():
    source = "\n".join(sources().values())
    statements = re.findall(r"^ *(?:from (\w+)[\w.]* import |import (\w+)[\w.]*(?: as \w+)?$)", source, re.M)
    modules = {"".join(each) for each in statements} - {*sys.stdlib_module_names, "compression", "memex"}
    providers = packages_distributions()
    imported = {name: set(map(canonicalize_name, providers.get(name, [name]))) for name in modules}
    extras = [each for name, listed in optional().items() if name != "dev" for each in listed]
    needed = [Requirement(each) for each in PROJECT["project"]["dependencies"]]
    declared = {canonicalize_name(each.name) for each in (*needed, *map(Requirement, extras))}
    here = {canonicalize_name(each.name) for each in needed if not each.marker or each.marker.evaluate()}
    assert here - set().union(*imported.values()) <= {"cryptography"}
    pinned_by_others = {"pydantic_core", "transformers"}
    absent_here = {"backports", "onnxruntime", "Stemmer"} - set(providers)
    assert {name for name in modules if not imported[name] & declared} - absent_here == pinned_by_others


@pytest.mark.parametrize(
    ("machine", "kernel", "expected"),
    [("arm64", 23, {"onnxruntime"}), ("arm64", 22, set()), ("x86_64", 24, {"cryptography"})],
)
def test_a_mac_is_asked_only_for_what_has_a_wheel_there(machine, kernel, expected):
    mac = {
        "python_version": "3.13",
        "sys_platform": "darwin",
        "platform_machine": machine,
        "platform_version": f"Darwin Kernel Version {kernel}.6.0: Mon Jan 1 00:00:00 PST 2024",
    }
    needed = map(Requirement, PROJECT["project"]["dependencies"])
    assert {need.name for need in needed if need.marker and need.marker.evaluate(mac)} & {
        "onnxruntime",
        "cryptography",
    } == expected


def test_every_version_is_bounded():
    listed = [*PROJECT["build-system"]["requires"], *PROJECT["project"]["dependencies"]]
    for each in map(Requirement, [*listed, *(each for extra in optional().values() for each in extra)]):
        if each.name != PROJECT["project"]["name"]:
            assert {bound.operator for bound in each.specifier} == {">=", "<"}, each


def optional():
    return PROJECT["project"]["optional-dependencies"]
