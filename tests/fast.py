"""`pytest --fast`: a quick pass over the tests that need no model and no child process.

Nobody lists them. What is known to be slow is left out when it is collected. Any other test is skipped at
the moment when it reaches for the model cache or starts a process, so a new test sorts itself.
"""

import inspect
import sys
import threading

import pytest
from hypothesis import is_hypothesis_test

# The default models, two servers, whole conversations through hooks, and a clock that sets off backups.
_SLOW_FIXTURES = {"kb", "server", "chat_server", "session", "wait"}
_STARTS_A_PROCESS = {"subprocess.Popen", "os.fork", "os.forkpty", "os.posix_spawn", "os.spawn", "os.system"}
_TOUCHES_A_PATH = {"open", "os.mkdir"}


class OnlyFast:
    def __init__(self, models):
        self._models, self._reason = str(models), None
        self._threads_before = None  # A set while a test is watched.
        sys.addaudithook(self._skip_if_slow)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config, items):
        """Keep the first case of each test, and every case of one that takes no fixture."""
        kept, left_out, seen = [], [], set()
        for item in items:
            test = item.nodeid.partition("[")[0]
            is_slow = _SLOW_FIXTURES.intersection(item.fixturenames) or is_hypothesis_test(item.obj)
            is_further_case = test in seen and _takes_a_fixture(item)
            (left_out if is_slow or is_further_case else kept).append(item)
            seen.add(test)
        config.hook.pytest_deselected(items=left_out)
        items[:] = kept

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self):
        return (yield from self._watch())

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self):
        return (yield from self._watch())

    def _watch(self):
        self._reason, self._threads_before = None, set(threading.enumerate())
        try:
            return (yield)
        finally:
            self._threads_before = None
            if self._reason:  # The skip may have been caught on its way out, or wrapped by a task group.
                pytest.skip(self._reason)

    def _skip_if_slow(self, event, arguments):
        if event in _STARTS_A_PROCESS:
            self._skip("starts a process")
        elif event in _TOUCHES_A_PATH and str(arguments[0]).startswith(self._models):
            self._skip("needs a model")

    def _skip(self, reason):
        """A test that has started threads runs on, since to stop one would leave the others waiting."""
        before = self._threads_before
        is_main = threading.current_thread() is threading.main_thread()
        if before is not None and is_main and before.issuperset(threading.enumerate()):
            self._reason = f"{reason}; run: make test"
            pytest.skip(self._reason)


def _takes_a_fixture(item):
    arguments = set(inspect.signature(item.function).parameters)
    return bool(arguments - set(item.callspec.params) or item.get_closest_marker("usefixtures"))
