"""Real PyTorch, TensorFlow and JAX, on the CPU."""

from tests.support.kernel import line
from tests.support.sizes import MIB, about


def test_pytorch(fresh_kernel):
    fresh_kernel.trace("import torch\ntorch.ones(2**20).sum()")
    trace = fresh_kernel.trace("kept = torch.ones(25 * 2**20)\n(kept * 2).sum()")
    assert line(trace, 2)["host"]["delta_bytes"] == about(100)
    assert line(trace, 3)["host"]["rise_bytes"] == about(100)
    assert trace["notices"] == []
    assert not fresh_kernel.get("torch.cuda.is_initialized()")

    fresh_kernel.do(
        "class Rows(torch.utils.data.Dataset):\n"
        "    def __len__(self): return 8\n"
        "    def __getitem__(self, i):\n"
        "        self.cache = getattr(self, 'cache', None) or b'x' * (80 * 2**20)\n"
        "        return i"
    )
    children = fresh_kernel.trace(
        "loader = torch.utils.data.DataLoader(Rows(), num_workers=2, persistent_workers=True)\n"
        "rows = list(loader)"
    )["children"]
    assert 160 * MIB < children["delta_bytes"] < 240 * MIB


def test_joblib_workers(fresh_kernel):
    children = fresh_kernel.trace(
        "import joblib, time\n"
        "def work():\n    held = b'x' * (300 * 2**20)\n    time.sleep(3)\n"
        "joblib.Parallel(2)(joblib.delayed(work)() for _ in range(2))"
    )["children"]
    assert 300 * MIB < children["rise_bytes"] - children["delta_bytes"] < 620 * MIB
    fresh_kernel.do("joblib.externals.loky.get_reusable_executor().shutdown()")


def test_tensorflow_is_measured_and_not_started(fresh_kernel):
    # On recent processors oneDNN's pool would add some MiB of its own bookkeeping.
    fresh_kernel.do("%env TF_ENABLE_ONEDNN_OPTS=0")
    fresh_kernel.trace("import tensorflow as tf\ntf.config.list_physical_devices()")
    # This raises once the runtime has started.
    fresh_kernel.trace("tf.config.threading.set_intra_op_parallelism_threads(1)")
    fresh_kernel.trace("tf.ones([2**20]).numpy().sum()")
    trace = fresh_kernel.trace("kept = tf.ones([25 * 2**20])")
    assert trace["host"]["delta_bytes"] == about(100)
    assert trace["notices"] == []


def test_jax_is_measured_and_not_started(fresh_kernel):
    assert fresh_kernel.trace("import jax")["notices"] == []
    assert not fresh_kernel.get("jax._src.xla_bridge.backends_are_initialized()")
    assert fresh_kernel.trace("jax.numpy.ones(4).sum()")["notices"] == []
