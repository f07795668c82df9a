"""Real peaks on this machine's card, beside their estimates.

    python -m benchmarks.estimates_card peaks.csv [WORDS]

It needs a card of 80 GB, torchvision, transformers and PEFT, and no network. WORDS choose runs.
"""

import csv
import multiprocessing
import statistics
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor

import torch
from torch import nn

import jupyter_memmagic as mm
from tests.estimation.torch_cases import Recurrent, UNet

STEPS = 4
IMAGES = (
    *("resnet50", "vgg16", "mnasnet1_0", "efficientnet_b0", "densenet121", "resnext50_32x4d"),
    *("convnext_tiny", "vit_b_16", "swin_t"),
)
OTHERS = {
    "U-Net": lambda: (UNet(64), torch.randn(16, 3, 256, 256)),
    "LSTM": lambda: (Recurrent(1024), torch.randn(128, 400, 1024)),
    "3-D convolutions": lambda: (
        nn.Sequential(nn.Conv3d(1, 32, 3), nn.GroupNorm(4, 32), nn.ReLU(), nn.Conv3d(32, 32, 3)),
        torch.randn(4, 1, 96, 96, 96),
    ),
    "1-D convolutions": lambda: (
        nn.Sequential(nn.Conv1d(1, 128, 9), nn.BatchNorm1d(128), nn.ReLU(), nn.Conv1d(128, 128, 5)),
        torch.randn(64, 1, 16000),
    ),
}


def decoder(vocabulary, width, inner, layers, heads, shared):
    return {
        "vocab_size": vocabulary,
        "hidden_size": width,
        "intermediate_size": inner,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": shared,
        "eos_token_id": None,
    }


CONFIGS = {
    "GPT-2": ("gpt2", {}),
    "Llama 1B": ("llama", decoder(128256, 2048, 8192, 16, 32, 8) | {"tie_word_embeddings": True}),
    "Qwen2 7B": ("qwen2", decoder(152064, 3584, 18944, 28, 28, 4)),
    "Gemma2 2B": ("gemma2", decoder(256000, 2304, 9216, 26, 8, 4)),
    "Phi3 4B": ("phi3", decoder(32064, 3072, 8192, 32, 32, 32)),
    "Mixtral 1B": ("mixtral", decoder(32000, 1024, 3584, 12, 16, 4)),
}
LORA = {"dtype": "bfloat16", "lora": 16}
# The model, the batch, the length, and the other options of the estimate.
LANGUAGE = (
    ("GPT-2", 8, 1024, {"dtype": "float32"}),
    ("GPT-2", 8, 1024, {"dtype": "float32", "precision": "float16"}),
    ("GPT-2", 4, 1024, {"dtype": "float32", "attention": "eager"}),
    ("Llama 1B", 2, 1024, {"dtype": "float32", "precision": "bfloat16"}),
    ("Llama 1B", 2, 2048, {"dtype": "bfloat16"}),
    ("Llama 1B", 4, 2048, {"dtype": "bfloat16", "checkpointing": True}),
    ("Llama 1B", 2, 1024, LORA),
    ("Llama 1B", 1, 2048, {"dtype": "float32", "new_tokens": 32}),
    ("Qwen2 7B", 1, 2048, LORA | {"checkpointing": True}),
    ("Qwen2 7B", 1, 1024, LORA),
    ("Qwen2 7B", 4, 4096, {"dtype": "bfloat16", "new_tokens": 16}),
    ("Gemma2 2B", 2, 1024, LORA),
    ("Gemma2 2B", 8, 1024, {"dtype": "bfloat16", "new_tokens": 16}),
    ("Phi3 4B", 2, 1024, LORA | {"checkpointing": True}),
    ("Mixtral 1B", 4, 1024, {"dtype": "bfloat16"}),
)


def plain_run(name, precision):
    """Return the estimate's arguments, and the real work."""
    if name in IMAGES:
        import torchvision

        model, x = torchvision.models.get_model(name), torch.randn(64, 3, 224, 224)
        y, loss_of = torch.randint(1000, (64,)), nn.CrossEntropyLoss()
    else:
        (model, x), y, loss_of = OTHERS[name](), None, lambda output, _: output.float().mean()

    def work():
        optimizer = torch.optim.Adam(model.cuda().parameters())
        for _ in range(STEPS):
            batch = None
            batch, target = x.cuda(), None if y is None else y.cuda()
            optimizer.zero_grad()
            with torch.autocast("cuda", torch.float16, precision == "float16"):
                output = model(batch)
                loss = loss_of(output, target)
            loss.backward()
            optimizer.step()

    target = torch.zeros(len(x)) if y is None else y
    arguments = {"model": model, "example": x, "target": target, "loss": loss_of}
    return arguments | {"batch_size": len(x), "precision": precision}, work


def language_run(name, batch, length, options):
    import peft
    import transformers

    config = transformers.AutoConfig.for_model(CONFIGS[name][0], **CONFIGS[name][1])
    if "lora" in options:
        adapters = peft.LoraConfig(r=16, target_modules="all-linear", task_type="CAUSAL_LM")
        options = options | {"lora": adapters}

    def work():
        with torch.device("cuda"):
            model = transformers.AutoModelForCausalLM.from_config(
                config, dtype=options["dtype"], attn_implementation=options.get("attention")
            )
        ids = torch.randint(config.vocab_size, (batch, length), device="cuda")
        if options.get("checkpointing"):
            model.gradient_checkpointing_enable()
        if "lora" in options:
            model = peft.get_peft_model(model, options["lora"])
        torch.cuda.empty_cache()  # Random weights are made with scratch space; loaded ones are not.
        torch.cuda.reset_peak_memory_stats()
        if count := options.get("new_tokens"):
            model.eval().generate(ids, max_new_tokens=count, min_new_tokens=count, do_sample=False)
            return
        optimizer = torch.optim.AdamW([p for p in model.train().parameters() if p.requires_grad])
        mixed = options.get("precision")
        for _ in range(STEPS):
            optimizer.zero_grad()
            with torch.autocast("cuda", getattr(torch, mixed or "bfloat16"), bool(mixed)):
                loss = model(input_ids=ids, labels=ids).loss
            loss.backward()
            optimizer.step()

    arguments = {"model": config, "batch_size": batch, "sequence_length": length}
    return arguments | {"optimizer": torch.optim.AdamW} | options, work


RUNS = {
    f"{name}, {precision}": (plain_run, name, precision)
    for name in (*IMAGES, *OTHERS)
    for precision in ("float32", "float16")
} | {
    f"{name}, {batch} x {length}, {' '.join(f'{k}={v}' for k, v in options.items())}": (
        language_run,
        *(name, batch, length, options),
    )
    for name, batch, length, options in LANGUAGE
}


def measured(name):
    prepare, *recipe = RUNS[name]
    prepare(*recipe)[1]()
    tensors, reserved = torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()
    return {"tensors": tensors, "reserved": reserved}


def estimated(name):
    prepare, *recipe = RUNS[name]
    estimate = mm.estimate(**prepare(*recipe)[0])
    return {
        "estimated_tensors": estimate.tensor_peak_bytes,
        "estimated_reserved": estimate.total_bytes - estimate.context_bytes,
        "safe_reserved": estimate.safe_bytes - estimate.context_bytes,
    }


def report(rows):
    errors = {"tensors": [], "reserved": []}
    for row in rows:
        for figure, found in errors.items():
            found.append(row[f"estimated_{figure}"] / row[figure] - 1)
        margin = row["safe_reserved"] / row["reserved"] - 1
        shares = "".join(f"{found[-1]:+8.1%}" for found in errors.values())
        print(f"{row['run']:68}{row['reserved'] / 2**20:8.0f} MiB{shares}{margin:+8.1%}")
    for figure, found in errors.items():
        median, worst = statistics.median(map(abs, found)), max(found, key=abs)
        print(f"{figure}: median error {median:.1%}, worst {worst:+.1%}")
    above = sum(row["reserved"] > row["safe_reserved"] for row in rows)
    print(f"{above} of {len(rows)} runs are above their safe figure")


def save(rows, path):
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, rows[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def main(path, words=""):
    names, rows = [name for name in RUNS if words in name], []
    # A process for each, so that none inherits a cache. Two of the largest fit the card together.
    multiprocessing.set_forkserver_preload(["peft", "torchvision", "torch._dynamo"])
    fresh = {"mp_context": multiprocessing.get_context("forkserver"), "max_tasks_per_child": 1}
    with ProcessPoolExecutor(2, **fresh) as card, ProcessPoolExecutor(6, **fresh) as cpus:
        jobs = {name: (card.submit(measured, name), cpus.submit(estimated, name)) for name in names}
        for name, (real, guess) in jobs.items():
            try:
                rows.append({"run": name} | real.result() | guess.result())
            except Exception:  # One model must not cost the others their run.
                print(f"{name} failed:\n{traceback.format_exc(limit=-2)}", file=sys.stderr)
            else:
                save(rows, path)
    report(rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
