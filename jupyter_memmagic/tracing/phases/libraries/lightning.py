"""Lightning, under both of its package names. Data, backward and optimizer are PyTorch's."""

from jupyter_memmagic.tracing.phases.marker import Marker, Markers

_BY_MODULE = {
    # With manual optimization, a training step also runs backward and the optimizer.
    "strategies.strategy": [Marker("Strategy.training_step", "forward", yields=True)],
    "loops.evaluation_loop": [Marker("_EvaluationLoop.run", "evaluation")],
    "loops.prediction_loop": [Marker("_PredictionLoop.run", "evaluation")],
    "trainer.trainer": [Marker("Trainer.save_checkpoint", "checkpoint")],
    "core.saving": [Marker("_load_from_checkpoint", "loading")],
}
MARKERS: Markers = {
    f"{package}.{module}": markers
    for package in ("lightning.pytorch", "pytorch_lightning")
    for module, markers in _BY_MODULE.items()
}
