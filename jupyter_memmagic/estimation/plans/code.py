"""The code that carries out a plan, in the user's own names."""

import inspect
import re
from collections.abc import Iterator, Mapping
from typing import Any

from jupyter_memmagic.estimation import examples
from jupyter_memmagic.estimation.hub import kinds
from jupyter_memmagic.estimation.request import Request
from jupyter_memmagic.estimation.timeline import Fact
from jupyter_memmagic.estimation.trials import Changes, Trials

_ATTENTION = {"efficient": "sdpa", "flash": "flash_attention_2"}
_COPY_KEYS_OUT = """from transformers.integrations import sdpa_attention
sdpa_attention.use_gqa_in_sdpa = lambda *args, **kwargs: False  # Lets a fused kernel run."""


def plan_code(trials: Trials, changes: Changes, batch: int, names: Mapping[str, str]) -> str:
    request = trials.subject.changed(**changes).request
    name = names.get("model", "trainer" if request.from_trainer else "model")
    size = batch if batch < trials.batch else None
    if trials.subject.is_keras:
        lines = list(_keras(request, changes, size, name))
    elif trials.has(Fact.TRANSFORMERS):
        lines = list(_transformers(trials, request, changes, batch, name))
    else:
        lines = list(_pytorch(request, changes, size, name, names.get("optimizer", "optimizer")))
    if "halved" in changes:
        shapes = examples.describe(request.example, batch, request.halved)
        lines.append(f"# Resize or crop your data, so that a batch is {shapes}.")
    # Imports go first, each once.
    every = "\n".join(lines).split("\n")
    imports = sorted({line for line in every if re.match("import |from ", line)}, key=_import_order)
    return "\n".join([*imports, *(line for line in every if line not in imports)])


def _import_order(line: str) -> tuple[bool, str]:
    return line.startswith("from"), line


def _keras(request: Request, changes: Changes, size: int | None, model: str) -> Iterator[str]:
    if "precision" in changes:
        yield "import keras"
        yield f'keras.mixed_precision.set_global_policy("mixed_{request.precision}")'
        yield f"# Now build and compile {model} again."
    if "accumulation" in changes:
        settings = f"gradient_accumulation_steps={request.accumulation}"
        yield "import keras"
        if "optimizer" in changes:
            yield f"optimizer = keras.optimizers.SGD({settings})"
        else:
            yield f"settings = dict({model}.optimizer.get_config(), {settings})"
            yield f"optimizer = type({model}.optimizer).from_config(settings)"
        yield f"{model}.compile(optimizer, {model}.loss)  # Add your metrics."
    elif "optimizer" in changes:  # By its name, since Keras 2 refuses an optimizer of Keras 3.
        yield f'{model}.compile("sgd", {model}.loss)  # Add your metrics.'
    if size:
        yield f"batch_size = {size}  # For `fit`, `predict` or your data set."


def _pytorch(
    request: Request, changes: Changes, size: int | None, model: str, optimizer: str
) -> Iterator[str]:
    if "dtype" in changes:
        yield f"import torch\n{model}.to(torch.{request.dtype})  # Convert its inputs too."
    if "checkpointing" in changes:
        from jupyter_memmagic.estimation.pytorch import stacks, twin

        path = stacks.blocks_path(twin.unwrap(request.model))
        yield "from functools import partial\nfrom torch.utils.checkpoint import checkpoint"
        if path is not None:
            yield f"for block in {model}.get_submodule({path!r}):"
            yield "    block.forward = partial(checkpoint, block.forward, use_reentrant=False)"
    if "devices" in changes:
        yield "from torch.distributed.fsdp import fully_shard"
        yield f"# In a script, run by `torchrun --nproc-per-node {request.devices}`."
        yield "# Call it on each repeated block first."
        yield f"fully_shard({model})"
    if "optimizer" in changes:
        yield "import bitsandbytes"
        yield f"{optimizer} = bitsandbytes.optim.AdamW8bit({model}.parameters())  # Give your `lr`."
    if size:
        yield f"batch_size = {size}  # For your loader."
    if kinds.is_a(request.model, ("lightning", "pytorch_lightning"), "LightningModule"):
        settings: dict[str, Any] = {"accumulate_grad_batches": request.accumulation} if size else {}
        if "precision" in changes:
            settings["precision"] = "16-mixed" if request.precision == "float16" else "bf16-mixed"
        if settings:
            yield f"settings = {settings!r}  # Pass as `Trainer(**settings)`."
    elif request.training and (size or "precision" in changes):
        yield from _training_step(request, optimizer)
    elif "precision" in changes:
        yield f'import torch\nmixed = torch.autocast("cuda", torch.{request.precision})'
        yield f"{model}.forward = mixed({model}.forward)"


def _training_step(request: Request, optimizer: str) -> Iterator[str]:
    scaled, times = request.precision == "float16", request.accumulation
    if request.mixed:
        yield "import torch"
    if scaled:
        yield "scaler = torch.amp.GradScaler()"
    yield "def train_step(number, compute_loss):  # Call it for each batch, numbered from 1."
    loss = "loss = compute_loss()" + f" / {times}" * (times > 1)
    if request.mixed:
        yield f'    with torch.autocast("cuda", torch.{request.precision}):'
    yield "    " * (1 + request.mixed) + loss
    yield "    scaler.scale(loss).backward()" if scaled else "    loss.backward()"
    update = [f"scaler.step({optimizer})", "scaler.update()"] if scaled else [f"{optimizer}.step()"]
    if times > 1:
        yield f"    if number % {times} == 0:"
    for line in (*update, f"{optimizer}.zero_grad()"):
        yield "    " * (1 + (times > 1)) + line


def _transformers(
    trials: Trials, request: Request, changes: Changes, batch: int, name: str
) -> Iterator[str]:
    """Yield the whole set-up for a name, or only the changes for a loaded model."""
    named = request.source is not None
    model = "model" if named else f"{name}.model" if request.from_trainer else name
    reloads = named or "quantization" in changes or changes.get("strategy") == "split"
    wrapped = not reloads and kinds.is_a(request.model, "peft.", "PeftModel")
    base = f"{model}.get_base_model()" if wrapped else model
    if request.attention == "efficient" and (named or "attention" in changes):
        yield _COPY_KEYS_OUT
    lora = request.lora if named or "lora" in changes else None
    if reloads:
        if not named and kinds.is_a(request.model, "peft.", "PeftModel"):
            lora = "adapters"
            yield f"adapters = {model}.active_peft_config"
        if not named:
            yield "# Free the model that is loaded now, or restart the kernel."
        yield from _loading(request, model)
    else:
        if changes.get("attention") == "sdpa":
            yield f'{base}.set_attn_implementation("sdpa")'
        if "dtype" in changes:
            yield "import torch"
            yield f"for name, weight in {model}.named_parameters():"
            yield '    if ".lora_" not in name:'
            yield f"        weight.data = weight.data.to(torch.{request.dtype})"
    if request.checkpointing and request.training and (reloads or "checkpointing" in changes):
        yield f'{base}.gradient_checkpointing_enable({{"use_reentrant": False}})'
    if request.chunked_loss:
        yield from _chunked_loss(base)
    if lora is not None:
        yield "import peft"
        yield f"{model} = peft.get_peft_model({model}, {_lora_config(request, lora)})"
        if not named and not request.from_trainer:
            yield "# Make the optimizer again, for the adapters."
    if "sequence_length" in changes:
        yield f"max_length = {request.sequence_length}  # For the tokenizer, with truncation=True."
    if request.training:
        yield from _training_arguments(
            request, changes, batch if named or batch < trials.batch else None, name
        )
    elif batch < trials.batch:
        yield f"batch_size = {batch}"
    if "precision" in changes and not request.training:
        yield f'# Run it under `with torch.autocast("cuda", torch.{request.precision}):`.'


def _loading(request: Request, model: str) -> Iterator[str]:
    base = kinds.pretrained(request.model)
    dtype = f"torch.{request.dtype}" if request.dtype else str(base.dtype)
    source = request.source or base.name_or_path
    yield "import torch\nimport transformers"
    yield f"{model} = transformers.{type(base).__name__}.from_pretrained("
    yield f"    {source!r}," if source else "    name,  # Its name on the Hub, or its folder."
    placing = {"split": "auto", None: "cuda"}.get(request.strategy)
    yield f"    dtype={dtype}," + f' device_map="{placing}",' * bool(placing)
    if request.attention:
        yield f'    attn_implementation="{_ATTENTION.get(request.attention, request.attention)}",'
    if request.quantization == "int8":
        yield "    quantization_config=transformers.BitsAndBytesConfig(load_in_8bit=True),"
    elif request.quantization:
        double = request.quantization == "nf4-double"
        yield "    quantization_config=transformers.BitsAndBytesConfig("
        yield '        load_in_4bit=True, bnb_4bit_quant_type="nf4",'
        yield f"        bnb_4bit_use_double_quant={double}, bnb_4bit_compute_dtype={dtype},"
        yield "    ),"
    yield ")"
    if request.quantization and request.training:
        yield "import peft"
        yield f"peft.prepare_model_for_kbit_training({model}, use_gradient_checkpointing=False)"


def _chunked_loss(base: str) -> Iterator[str]:
    from jupyter_memmagic.estimation.hub import chunked_loss

    yield "from functools import partial\nfrom torch.nn import functional"
    yield "from torch.utils.checkpoint import checkpoint"
    for function in (chunked_loss.skip_head, chunked_loss.chunked_loss):
        yield re.sub(r"  # type:.*|\n(?=\n)", "", inspect.getsource(function)).rstrip()
    yield f"head = {base}.get_output_embeddings()  # In training, the output now has no logits."
    yield "head.forward = partial(skip_head, head)"
    yield f"{base}.loss_function = partial(chunked_loss, head)"


def _lora_config(request: Request, lora: Any) -> str:
    from jupyter_memmagic.estimation.hub.settings import lora_targets, lora_task

    if isinstance(lora, str):
        return lora
    base, rank = kinds.pretrained(request.model), getattr(lora, "r", lora)
    targets = None if request.lora_targets else getattr(lora, "target_modules", None)
    targets = targets or lora_targets(base, request.lora_targets)
    listed = targets if isinstance(targets, str) else sorted(targets)
    task = f", task_type={lora_task(base)!r}" if lora_task(base) else ""
    return f"peft.LoraConfig(r={rank}, target_modules={listed!r}{task})"


def _training_arguments(
    request: Request, changes: Changes, size: int | None, name: str
) -> Iterator[str]:
    named, settings = request.source is not None, dict[str, Any]()
    if size:
        settings["per_device_train_batch_size"] = size
    if size and request.accumulation > 1:
        settings["gradient_accumulation_steps"] = request.accumulation
    if request.mixed and (named or "precision" in changes):
        settings |= {"fp16": request.precision == "float16", "bf16": request.precision != "float16"}
    optimizer = request.optimizer
    if isinstance(optimizer, str) and "_" in optimizer and (named or "optimizer" in changes):
        settings["optim"] = optimizer
    elif named and optimizer is not None:
        yield "# Give the Trainer the optimizer of this estimate, as `optimizer_cls_and_kwargs`."
    if request.strategy == "fsdp" and (named or "strategy" in changes):
        settings["fsdp"] = "full_shard auto_wrap"
        yield f"# Run it as a script, with `torchrun --nproc-per-node {request.devices}`."
    listed = ", ".join(f"{key}={value!r}" for key, value in settings.items())
    if request.from_trainer:
        yield "import dataclasses"
        yield f"args = dataclasses.replace({name}.args, {listed})".replace(", )", ")")
        yield f"# Make a new Trainer with `args` and `{name}.model`."
    elif settings:
        yield "import transformers"
        yield f"args = transformers.TrainingArguments({listed})"
        if not named:
            yield "# Give `args` to a Trainer, or do the same in your own loop."
