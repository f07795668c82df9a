"""A model without weights, from a Hub name, a folder or a config. Only config.json is read."""

import copy
import json
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
import transformers
from huggingface_hub import errors
from transformers.models.auto import modeling_auto

from jupyter_memmagic.estimation.refusals import gist
from jupyter_memmagic.estimation.request import EstimateError

# For a config that names no class. An encoder such as BERT is listed as causal too.
_TASKS = ("SEQ_TO_SEQ_CAUSAL_LM", "SPEECH_SEQ_2_SEQ", "MASKED_LM", "CAUSAL_LM")
_TASKS += ("IMAGE_TEXT_TO_TEXT", "IMAGE_CLASSIFICATION")  # type: ignore[assignment]
_TIMEOUT_S = 10
_OTHERWISE = "Or pass a folder with its config.json, or a config."


def read_config(name: str) -> Any:
    path = _config_file(name)
    try:
        stored = json.loads(path.read_text("utf-8"))
        kind = stored.get("model_type")
    except (OSError, ValueError, AttributeError):
        raise EstimateError(f"The config.json of {name!r} is not a JSON object.") from None
    if not isinstance(kind, str) or kind not in transformers.CONFIG_MAPPING:
        if "auto_map" in stored:
            raise EstimateError(
                f"{name!r} needs code from its own repository, which an estimate never runs. If "
                'you trust it, build the model under `with torch.device("meta")` and pass that.'
            )
        if kind is None:
            raise EstimateError(
                f"{name!r} is not a transformers model: its config has no model_type. Build the "
                "model, and pass it with an example."
            )
        raise EstimateError(
            f"transformers {transformers.__version__} does not know models of type {kind!r}. Try "
            "`pip install -U transformers`."
        )
    try:
        return transformers.CONFIG_MAPPING[kind].from_dict(stored)
    except Exception as error:
        raise EstimateError(f"The config of {name!r} is not valid: {gist(error)}.") from None


def _config_file(name: str) -> Path:
    path = Path(name).expanduser()
    try:
        found = path / "config.json" if path.is_dir() else path
        if found.is_file() and found.suffix == ".json":
            return found
        if (path / "adapter_config.json").is_file():
            raise EstimateError(
                f"{name!r} holds only an adapter. Name its base model, and add `--lora RANK`."
            )
        if path.exists():
            raise EstimateError(f"There is no config.json at {name!r}.")
        offline = not _hub_answers(name)
        return Path(huggingface_hub.hf_hub_download(name, "config.json", local_files_only=offline))
    except EstimateError:
        raise
    except Exception as error:
        raise EstimateError(_download_error(name[:100], error)) from None


def _hub_answers(name: str) -> bool:
    """Return whether the Hub can be reached. A download would retry for half a minute."""
    try:
        url = huggingface_hub.hf_hub_url(name, "config.json")
        huggingface_hub.get_hf_file_metadata(url, timeout=_TIMEOUT_S)
    except Exception as error:
        return isinstance(error, errors.HfHubHTTPError)
    return True


def _download_error(name: str, error: BaseException) -> str:
    variable = "variable, " * name.isidentifier()
    if isinstance(error, errors.GatedRepoError):
        return (
            f"{name!r} is gated. Accept its licence on the Hugging Face Hub, and log in with "
            f"`huggingface_hub.login()`. {_OTHERWISE}"
        )
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
        return (
            f"There is no {variable}folder or public Hub model called {name!r}. Check the "
            "spelling; for a private model, log in with `huggingface_hub.login()`."
        )
    if isinstance(error, errors.LocalEntryNotFoundError):
        response = getattr(error.__cause__, "response", None)
        if response is not None:
            return (
                f"The Hub refused {name!r} (HTTP {response.status_code}). Try later. {_OTHERWISE}"
            )
        return (
            f"There is no {variable}folder or cached model called {name!r}, and the Hugging Face "
            f"Hub cannot be reached. Check the network and HF_HUB_OFFLINE. {_OTHERWISE}"
        )
    if isinstance(error, errors.EntryNotFoundError):
        return f"{name!r} has no config.json. For an adapter or a GGUF file, name the base model."
    return f"The config of {name!r} could not be fetched: {gist(error)}. {_OTHERWISE}"


def stored_quantization(config: Any) -> str | None:
    """Return how the checkpoint's weights are quantised already."""
    stored = getattr(config, "quantization_config", None)
    if stored is None:
        return None
    settings = stored if isinstance(stored, dict) else stored.to_dict()
    if settings.get("load_in_8bit"):
        return "int8"
    if settings.get("load_in_4bit"):
        return "nf4-double" if settings.get("bnb_4bit_use_double_quant") else "nf4"
    raise EstimateError(
        f"The model's weights are stored as {str(settings.get('quant_method'))[:30]}, but only "
        "the formats of bitsandbytes can be estimated. For a rough figure, name the original "
        "model with `--quantize nf4` or `int8`."
    )


def build(config: Any, dtype: str | None) -> Any:
    """Return the model without data. With no `dtype`, it has the checkpoint's type."""
    config = copy.deepcopy(config)
    stored = vars(config).get("dtype") or vars(config).get("torch_dtype") or "float32"
    name = dtype or str(stored).removeprefix("torch.")
    # A classifier on a decoder takes no batch without one, and whoever trains it sets one.
    if getattr(config, "pad_token_id", 0) is None:
        config.pad_token_id = 0
    for token in ("pad_token_id", "decoder_start_token_id") * bool(config.is_encoder_decoder):
        if getattr(config, token, None) is None:
            setattr(config, token, 0)
    config._attn_implementation = None
    try:
        with torch.device("meta"):
            return _model_class(config)._from_config(config, torch_dtype=getattr(torch, name))
    except Exception as error:
        raise EstimateError(
            f"The model could not be built from its config: {gist(error)}."
        ) from None


def _model_class(config: Any) -> Any:
    for name in config.architectures or ():
        if found := getattr(transformers, name, None):
            return found
    for task in _TASKS:
        classes = getattr(modeling_auto, f"MODEL_FOR_{task}_MAPPING_NAMES", {})
        if name := classes.get(config.model_type):
            return getattr(transformers, name if isinstance(name, str) else name[0])
    return transformers.MODEL_MAPPING[type(config)]
