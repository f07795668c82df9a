"""Hugging Face's transformers. A `Trainer`'s data, backward and optimizer are PyTorch's."""

from jupyter_memmagic.tracing.phases.marker import Marker, Markers

MARKERS: Markers = {
    "transformers.trainer": [
        Marker("Trainer.compute_loss", "forward", yields=True),
        Marker("Trainer.evaluate", "evaluation"),
        Marker("Trainer.predict", "evaluation"),
        Marker("Trainer.save_model", "checkpoint"),
        Marker("Trainer._save_checkpoint", "checkpoint"),
        Marker("Trainer._load_best_model", "loading"),
        Marker("Trainer._load_from_checkpoint", "loading"),
    ],
    "transformers.generation.utils": [Marker("GenerationMixin.generate", "generation")],
    "transformers.modeling_utils": [
        Marker("PreTrainedModel.from_pretrained", "loading"),
        Marker("PreTrainedModel.save_pretrained", "checkpoint"),
    ],
    "transformers.models.auto.auto_factory": [
        Marker("_BaseAutoModelClass.from_pretrained", "loading")
    ],
}
