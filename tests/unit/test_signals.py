import ctypes
import signal
import sys

import pytest

from jupyter_memmagic.safety import faults, signals

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGUSR1")


@pytest.fixture
def calls():
    def handler(number, frame):
        calls.append(number)
        raise TimeoutError

    calls, earlier = [], signal.signal(signal.SIGUSR1, handler)
    yield calls
    assert signal.signal(signal.SIGUSR1, earlier) is handler


def test_a_handler_runs_at_once_and_its_exception_waits_for_the_outermost_hold(calls):
    seen = []
    with pytest.raises(TimeoutError), signals.held():
        with faults.contained():
            signal.raise_signal(signal.SIGUSR1)
        seen += [len(calls), signals.stopping()]
    assert (seen, signals.stopping()) == ([1, True], False)


def test_work_that_is_let_through_is_cut_off_and_cannot_swallow_the_exception(calls):
    def work():
        try:
            signal.raise_signal(signal.SIGUSR1)
        except TimeoutError:
            calls.append("caught")

    with pytest.raises(TimeoutError), signals.held():
        signals.let_through(work)
    assert calls[1:] == ["caught"]


def test_a_handler_that_is_set_during_a_hold_stays():
    earlier = signal.signal(signal.SIGUSR1, print)
    with signals.held():
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    assert signal.signal(signal.SIGUSR1, earlier) == signal.SIG_IGN


def test_a_librarys_native_handler_stays_on_top(calls):
    libc = ctypes.CDLL(None)
    libc.signal.argtypes = [ctypes.c_int, ctypes.c_void_p]
    libc.signal(signal.SIGUSR1, ctypes.cast(libc.getpid, ctypes.c_void_p))
    with signals.held():
        pass
    signal.raise_signal(signal.SIGUSR1)
    assert calls == []
