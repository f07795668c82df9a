"""The code that is sent to a Dask cluster, whose Python may be another release."""

import importlib.util
import marshal
import pickle

import pytest

from jupyter_memmagic.probes.clusters.dask import _Call


@pytest.mark.parametrize("same_release", [True, False])
def test_bytecode_is_used_only_by_the_release_that_made_it(monkeypatch, same_release):
    sent = pickle.dumps(_Call("on_worker", "reader", 1))
    pickle.loads(sent)  # Imports read bytecode too, so they come first.
    if not same_release:
        monkeypatch.setattr(importlib.util, "MAGIC_NUMBER", b"none")
        monkeypatch.delattr(marshal, "loads")
    reader = pickle.loads(sent)
    assert reader.__name__ == "read_memory"
    assert (reader.__code__.co_filename != "<string>") == same_release
