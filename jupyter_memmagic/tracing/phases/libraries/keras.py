"""Keras 3. Only on PyTorch, without compilation, can a step be told apart any further."""

from jupyter_memmagic.tracing.phases.marker import Marker, Markers

_TRAINERS = {"tensorflow": "TensorFlowTrainer", "torch": "TorchTrainer", "jax": "JAXTrainer"}


def _of_trainer(trainer: str) -> list[Marker]:
    return [
        Marker(f"{trainer}.train_on_batch", "step", yields=True),
        Marker(f"{trainer}.evaluate", "evaluation"),
        Marker(f"{trainer}.predict", "evaluation"),
    ]


MARKERS: Markers = {
    "keras.src.callbacks.callback_list": [
        Marker("CallbackList.on_train_batch_begin", "step", "begins", yields=True),
        Marker("CallbackList.on_train_batch_end", "step", "ends"),
    ],
    "keras.src.trainers.data_adapters": [Marker("get_data_adapter", "data")],
    "keras.src.saving.saving_api": [
        Marker("save_model", "checkpoint"),
        Marker("save_weights", "checkpoint"),
        Marker("load_model", "loading"),
        Marker("load_weights", "loading"),
    ],
} | {
    f"keras.src.backend.{backend}.trainer": [
        *_of_trainer("Trainer"),
        *_of_trainer(earlier_name),
        # TensorFlow's copies whole arrays into tensors.
        Marker("TFEpochIterator.__init__", "data", counts=False),
    ]
    for backend, earlier_name in _TRAINERS.items()
}
