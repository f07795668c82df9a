"""PyTorch, Keras, and Hugging Face's transformers and datasets."""

from jupyter_memmagic.diagnosis.traps.trap import INDEXING, LISTING, Trap, of

TRAPS = (
    Trap(
        of("tensorflow keras tf_keras torch", "to_categorical one_hot"),
        "makes a value for every class of every label",
        "Keep each class as one number, and use `sparse_categorical_crossentropy` or "
        "`CrossEntropyLoss`.",
    ),
    Trap(
        of("torch", "cosine_similarity pairwise_distance CosineSimilarity"),
        "makes a copy of all the features for every pair of rows",
        "Normalize the rows (`F.normalize`) and multiply, `a @ b.T`; or use `torch.cdist`.",
    ),
    Trap(
        of("torch jax", "jacobian hessian jacrev jacfwd"),
        "computes the derivative of every output for every input, across the whole batch",
        "Take it for one example and map that over the batch with `vmap`, pass `chunk_size`, or "
        "use a product with a vector (`vjp`, `jvp`, `hvp`).",
    ),
    Trap(
        of("torch", "unfold Unfold"),
        "copies out a patch at every position",
        "Use a convolution or pooling, a larger `stride`, or work in chunks.",
        "blown-up",
    ),
    Trap(
        of("torch", "MultiheadAttention"),
        "writes out the attention of every position to every other",
        "Pass `need_weights=False`, so that it uses `scaled_dot_product_attention`.",
        "blown-up",
        times=10,
    ),
    Trap(
        of("torch", "MultivariateNormal"),
        "has a full covariance matrix for every example",
        "If the covariance is diagonal, use `Independent(Normal(mean, std), 1)`. Otherwise try "
        "`LowRankMultivariateNormal`.",
    ),
    Trap(
        of("torch tensorflow", LISTING),
        "reads the loader to its end, so all its batches are in memory at once",
        "Take one batch with `next(iter(loader))`, count them with `len(loader)`, or loop over it.",
        times=0,
    ),
    Trap(
        of("lightning pytorch_lightning", "predict"),
        "keeps the output of every batch, though your code does not use the result",
        "Pass `return_predictions=False`, and write batches out with a `BasePredictionWriter`.",
        "unused",
        times=0,
        option=("return_predictions", "False"),
    ),
    Trap(
        of("transformers", "PreTrainedModel"),
        "keeps the outputs of every layer or step, because it is asked to",
        "Leave out `output_attentions`, `output_hidden_states`, `output_scores` and "
        "`output_logits`, or keep only what you need from each batch.",
        given=tuple(
            (f"output_{name}", True) for name in ("attentions", "hidden_states", "scores", "logits")
        ),
    ),
    Trap(
        of("transformers", "PreTrainedTokenizerBase"),
        "encodes all texts at once, and keeps offsets and masks for every token",
        "Tokenize in batches, as `Dataset.map(batched=True)` does, with `truncation=True`. Do not "
        "pad to `max_length`: `DataCollatorWithPadding` pads each batch to its own longest text.",
    ),
    Trap(
        of("datasets", "map from_dict from_list from_pandas"),
        "keeps its result in RAM, because this data set was not loaded from a file",
        "Pass `cache_file_name=` to `map`, start from `from_generator`, `load_dataset` or "
        "`load_from_disk`, or compute rows as they are read with `with_transform`. If only the "
        "peak is too high, lower `batch_size` and `writer_batch_size`.",
    ),
    Trap(
        of("datasets", f"{INDEXING} {LISTING} to_pandas to_dict to_list"),
        "turns a whole column or table from the file into objects in RAM",
        "Take rows first (`data[:10]['text']`, `select`), go through `data.iter(batch_size=...)`, "
        "or use `with_format('numpy')`.",
        times=0,
    ),
)
