"""Five kinds of Keras model, measured on TensorFlow's own allocator.

Run as `python -m tests.estimation.keras_cases SCALE [NAME...]`: the allocator keeps statistics on
the CPU only if it is told to before TensorFlow starts. Prints one line of JSON for each model.
"""

import gc
import json
import os
import subprocess
import sys
from functools import partial
from itertools import pairwise
from unittest import mock

NAMES = ("MLP", "U-Net", "transformer", "LSTM", "reused layer")
SETTINGS = {
    "KERAS_BACKEND": "tensorflow",
    "CUDA_VISIBLE_DEVICES": "",
    "TF_CPU_ALLOCATOR_USE_BFC": "true",
    "TF_ENABLE_ONEDNN_OPTS": "0",
    "TF_CPP_MIN_LOG_LEVEL": "3",
    # One operation at a time, as on a GPU's one stream.
    "TF_NUM_INTEROP_THREADS": "1",
    "TF_NUM_INTRAOP_THREADS": "1",
}


def unet(side, widths):
    import keras
    from keras import layers

    def block(x, width):
        x = layers.Conv2D(width, 3, padding="same", activation="relu")(x)
        return layers.Conv2D(width, 3, padding="same", activation="relu")(x)

    x = image = keras.Input((side, side, 3))
    skips = []
    for width in widths[:-1]:
        skips.append(block(x, width))
        x = layers.MaxPool2D()(skips[-1])
    x = block(x, widths[-1])
    while skips:
        x = block(layers.concatenate([layers.UpSampling2D()(x), skips[-1]]), skips.pop().shape[-1])
    return keras.Model(image, layers.Conv2D(1, 1, activation="sigmoid")(x))


def build(name, scale):
    """A compiled model and a batch size."""
    import keras
    from keras import layers

    width = 64 * scale
    if name == "U-Net":
        model, batch = unet(64 * scale, (8, 16, 32)), 64 // scale
    elif name == "MLP":
        x = source = keras.Input((width,))
        for _ in range(4):
            x = layers.Dense(4 * width, activation="relu")(x)
        model, batch = keras.Model(source, layers.Dense(1)(x)), 2048 * scale
    elif name == "transformer":
        x = source = keras.Input((64, width))
        for _ in range(2):
            x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, width // 4)(x, x))
            wide = layers.Dense(4 * width, activation="relu")(x)
            x = layers.LayerNormalization()(x + layers.Dense(width)(wide))
        model, batch = keras.Model(source, layers.Dense(1)(x)), 16 * scale
    elif name == "LSTM":
        source = keras.Input((20 * scale, width))
        model, batch = keras.Model(source, layers.Dense(1)(layers.LSTM(width)(source))), 256
    else:
        x = source = keras.Input((width,))
        shared = layers.Dense(width, activation="tanh")
        for _ in range(20):
            x = x + shared(x)
        model, batch = keras.Model(source, x), 2048 * scale
    model.compile("adam", "mse")
    return model, batch


def real_scratch(device, operation):
    """What this one convolution takes beyond its operands, when it is really run."""
    import tensorflow as tf

    arguments = {
        slot.name: tf.zeros(tensor.shape)
        if tensor.dtype.is_floating
        else operation.outputs[0].shape
        for slot, tensor in zip(operation.op_def.input_arg, operation.inputs, strict=True)
    }
    arguments |= {name: operation.get_attr(name) for name in ("strides", "padding")}
    tf.config.experimental.reset_memory_stats(device)
    result = getattr(tf.raw_ops, operation.type)(**arguments)
    memory = tf.config.experimental.get_memory_info(device)
    del result
    return [memory["peak"] - memory["current"]]


def compare(name, scale, device="CPU:0"):
    """Predicted and measured peaks of tensors, and the safe figure without the context."""
    import keras
    import numpy as np
    import tensorflow as tf

    import jupyter_memmagic as mm
    from jupyter_memmagic.estimation.keras_models import graph_walk, on_tensorflow
    from jupyter_memmagic.estimation.keras_models.preparation import prepare
    from jupyter_memmagic.estimation.request import Request
    from jupyter_memmagic.estimation.timeline import Kind

    keras.backend.clear_session()
    gc.collect()
    before = tf.config.experimental.get_memory_info(device)["current"]
    model, batch = build(name, scale)
    x, y = (np.zeros((batch, *s[1:]), "float32") for s in (model.input_shape, model.output_shape))
    answer = mm.estimate(model, x, y, batch_size=batch)
    with mock.patch.object(graph_walk, "convolution_scratch", partial(real_scratch, device)):
        with_scratch = on_tensorflow.trace(prepare(Request(model, x, y)), batch).peak(set(Kind))

    def peak_of(step):
        step(x, y)
        tf.config.experimental.reset_memory_stats(device)
        step(x, y)
        return tf.config.experimental.get_memory_info(device)["peak"] - before

    @tf.function(autograph=False)
    def in_order(x, y):
        """The CPU's executor puts off expensive operations, which keeps their inputs alive."""
        logs = model.train_step((x, y))
        operations = tf.compat.v1.get_default_graph().get_operations()
        products = ("Conv2D", "MatMul", "Einsum")
        chain = [operation for operation in operations if operation.type.startswith(products)]
        for earlier, later in pairwise(chain):
            later._add_control_input(earlier)
        return logs

    return {
        "name": name,
        "predicted": answer.total_bytes - answer.context_bytes - answer.workspace_bytes,
        "with_scratch": with_scratch,
        "safe": answer.safe_bytes - answer.context_bytes,
        "measured": peak_of(model.train_on_batch),
        "in_order": peak_of(in_order),
    }


def compare_on_the_cpu(scale, names=NAMES):
    command = [sys.executable, "-m", "tests.estimation.keras_cases", str(scale), *names]
    root = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    done = subprocess.run(
        command, env={**os.environ, **SETTINGS}, cwd=root, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


if __name__ == "__main__":
    import tensorflow

    # One large region, as on a GPU. Its pages are never touched.
    tensorflow.raw_ops.Empty(shape=[2**29], dtype="float32")
    for case in sys.argv[2:]:
        print(json.dumps(compare(case, int(sys.argv[1]))), flush=True)
