import inspect
import pickle

import pytest

from jupyter_memmagic.tracing.intercept import Intercept, find_function


class Base:
    def scale(self, value):
        return value


class Scaler(Base):
    def scale(self, value, by=2, *, plus=0):
        """It has a closure, for `super()`."""
        return super().scale(value) * by + plus

    def items(self):
        yield 1


@pytest.fixture
def events():
    seen = []

    def enter(intercept, arguments):
        seen.append(arguments[1:])
        return intercept.original, "left"

    intercept = Intercept(find_function(__name__, "Scaler.scale"), enter, seen.append)
    plain = Scaler.scale.__code__
    intercept.install()
    yield seen
    intercept.remove()
    assert Scaler.scale.__code__ is plain and not vars(Scaler.scale)


def test_calls_are_told_and_the_function_seems_the_same(events):
    assert [Scaler().scale(3), Scaler().scale(3, plus=1, by=3)] == [6, 10]
    assert events == [(3,), "left"] * 2
    assert str(inspect.signature(Scaler.scale)) == "(self, value, by=2, *, plus=0)"
    assert "super().scale" in inspect.getsource(Scaler.scale)
    assert pickle.loads(pickle.dumps(Scaler.scale)) is Scaler.scale


def test_an_error_has_no_frame_of_ours(events):
    with pytest.raises(TypeError, match=r"Scaler.scale\(\) missing 1 required") as error:
        Scaler().scale()
    assert error.tb.tb_next is None and events[-1] == "left"


@pytest.mark.parametrize("name", ["Scaler.items", "Scaler.gone", "Gone.scale", "Scaler"])
def test_only_plain_functions_are_found(name):
    assert find_function(__name__, name) is None
