"""Keras on both backends, each in a kernel of its own."""

import pytest

from tests.estimation import keras_cases
from tests.support.kernel import Kernel

SETUP = """
import keras, numpy as np
from keras import layers
def network(*middle):
    return keras.Sequential([keras.Input((32, 32, 3)), layers.Conv2D(16, 3, name="first"), *middle,
                             layers.GlobalAveragePooling2D(), layers.Dense(10)])
model = network(layers.BatchNormalization(), layers.MaxPool2D(), layers.Dropout(0.1))
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
x, y = np.ones((8, 32, 32, 3)), np.zeros(8, "int32")
def estimate(model, *data, **options):
    return mm.estimate(model, *data, gpu="8GB", batch_size=64, **options)
"""


@pytest.fixture(scope="module", params=["tensorflow", "torch"])
def kernel(request):
    with Kernel(env={"KERAS_BACKEND": request.param}) as kernel:
        kernel.do(SETUP)
        yield kernel


def test_the_answer_and_that_the_model_is_left_as_it_was(kernel):
    kernel.do("state = lambda: [v.numpy().tolist() for v in model.variables]\nbefore = state()")
    report = kernel.do("%memfit model x --batch 256 --gpu T4 -o answer").report
    answer = kernel.get("answer.to_dict()")
    trainable = 4 * kernel.get("sum(int(np.prod(w.shape)) for w in model.trainable_weights)")
    assert answer["gradients_bytes"] == trainable
    assert answer["optimizer_bytes"] == pytest.approx(2 * trainable, abs=16)
    assert 2 < answer["activations_bytes"] / (256 * 30 * 30 * 16 * 4) < 10
    savings = {o["code"]: answer["total_bytes"] - o["total_bytes"] for o in answer["alternatives"]}
    assert savings["smaller-input"] > 0
    assert "mixed-precision" in savings
    assert "first (Conv2D)" in report
    assert "made up" in report
    assert kernel.get("[before == state(), model.optimizer.built]") == [True, False]
    kernel.do("model.fit(x, y, verbose=0)")
    assert kernel.get("before != state()")


def test_frozen_layers_mixed_precision_and_inference(kernel):
    kernel.do(
        "deep = network(*[layers.Conv2D(16, 1, activation='relu') for _ in range(8)])\n"
        "deep.compile('sgd', 'mse')\n"
        "sizes = [estimate(deep, x, **options).activations_bytes\n"
        "         for options in ({}, {'precision': 'float16'}, {'training': False})]\n"
        "for layer in deep.layers[:-1]:\n    layer.trainable = False\n"
        "frozen = estimate(deep, x)"
    )
    full, mixed, inference = kernel.get("sizes")
    assert 0.4 < mixed / full < 0.65
    # Run eagerly, Keras holds every layer's output until the model returns.
    share = 0.95 if kernel.get("keras.backend.backend()") == "torch" else 0.5
    assert max(inference, kernel.get("frozen.activations_bytes")) < share * full
    assert kernel.get("[frozen.gradients_bytes, deep.layers[0].compute_dtype]") == [680, "float32"]


def test_an_unbuilt_model_stays_unbuilt(kernel):
    kernel.do("unbuilt = keras.Sequential([layers.Dense(5)])\nunbuilt.compile('adam', 'mse')")
    assert kernel.get("[estimate(unbuilt, x).weights_bytes, unbuilt.built]") == [80, False]


def test_a_models_own_train_step(kernel):
    if kernel.get("keras.backend.backend()") != "tensorflow":
        pytest.skip("only TensorFlow's graph shows a model's own step")
    kernel.do(
        "import tensorflow as tf\n"
        "class Pair(keras.Model):\n"
        "    def train_step(self, x):\n"
        "        with tf.GradientTape() as tape:\n"
        "            loss = tf.reduce_sum(self.part(x))\n"
        "        weights = self.part.layers[0].weights\n"
        "        self.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))\n"
        "pair = Pair()\npair.part = network()\npair.compile('adam')"
    )
    assert kernel.get("[estimate(pair, x).gradients_bytes, pair.built]") == [28 * 16 * 4, False]


def test_a_layer_that_needs_values(kernel):
    kernel.do(
        "class Gate(layers.Layer):\n"
        "    def compute_output_shape(self, shape):\n        return shape\n"
        "    def call(self, x):\n        return x * 2 if keras.ops.sum(x) != 0 else x * 3\n"
        "gated = network(Gate())\ngated.compile('adam', 'mse')\nanswer = estimate(gated, x)"
    )
    assert "small real batches" in kernel.get("str(answer)")
    assert kernel.get("answer.activations_bytes") > 2 * 64 * 30 * 30 * 16 * 4
    assert not kernel.get("gated.optimizer.built")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("network() x", "not compiled"),
        ("model x[..., :2]", "cannot take a batch of shape (32, 32, 32, 2)"),
        ("model x np.zeros((8, 3, 3))", "The loss failed"),
    ],
)
def test_bad_input(kernel, line, words):
    message = kernel.run(f"%memfit {line}").stream("stderr")
    assert words in message
    assert len(message) < 500


@pytest.mark.slow
def test_peaks_match_tensorflows_allocator():
    names = [*keras_cases.NAMES, "long attention"]
    rows = keras_cases.compare_on_the_cpu(1, names)
    assert [row["name"] for row in rows] == names
    for row in rows:
        assert row["predicted"] == pytest.approx(row["tensors"], rel=0.1), row
        assert row["measured"] < row["safe"], row
