"""`%memfit`."""

import ast
import re
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, line_magic, magics_class, needs_local_scope, no_var_expand

from jupyter_memmagic.notebook.options import NEEDS_VARIABLE, is_variable_name

_USAGE = 'Use it as in `%memfit model x [y] --batch 64 --gpu "RTX 3090"`; `%memfit?` has the rest.'
_PIECE = re.compile(r""""[^"]*"|'[^']*'|.""", re.DOTALL)
# Each option's argument of `estimate`. The first are Python expressions, the others words.
_EVALUATED = {
    "--target": "target",
    "--loss": "loss",
    "--optimizer": "optimizer",
    "--batch": "batch_size",
    "--step": "step",
}
_LITERAL = {"--gpu": "gpu", "--zero-grad": "zero_grad", "--precision": "precision", "-o": "output"}
_FLAGS: dict[str, tuple[str, Any]] = {
    "--inference": ("training", False),
    "--amp": ("precision", "float16"),
}


@magics_class
class FitMagics(Magics):
    """Will it fit."""

    @no_var_expand
    @needs_local_scope
    @line_magic
    def memfit(self, line: str, local_ns: dict[str, Any] | None = None) -> None:
        """Work out the GPU memory that a PyTorch or Keras model needs, without a GPU.

        Usage::

            %memfit MODEL [X] [Y] [options]

        X and Y are one batch or the whole data set. They and the values of --batch, --loss,
        --optimizer and --step are Python expressions. A Keras model that knows its input
        needs no X.

        Options:

        --gpu CARD
            A name or a size: "RTX 2070 SUPER", T4, 8GB. Else the cards present, or common sizes.
        --batch N
            The batch size, 32 by default.
        --loss LOSS, --optimizer OPTIMIZER
            Else a compiled Keras model's own; for PyTorch, a made-up loss and Adam.
        --inference
            No gradients and no optimizer.
        --amp, --precision float32|float16|bfloat16
            Mixed precision. --amp is --precision float16.
        --zero-grad before_forward|before_backward|after_step
            Where your PyTorch loop clears the gradients.
        --step FUNCTION
            Your own PyTorch step, called with (model, example, target, optimizer).
        -o NAME
            Store the ``Estimate`` in the variable NAME.

        Example::

            %memfit model images labels --optimizer torch.optim.AdamW --gpu "RTX 3090"
        """
        __tracebackhide__ = True
        from IPython.display import display

        from jupyter_memmagic.estimation.api import estimate
        from jupyter_memmagic.estimation.request import EstimateError

        shell: Any = self.shell
        arguments = _arguments(_words(line), {**shell.user_ns, **(local_ns or {})})
        name = arguments.pop("output", None)
        if name is not None and not is_variable_name(name):
            raise UsageError(NEEDS_VARIABLE)
        try:
            answer = estimate(**arguments)
        except EstimateError as error:
            raise UsageError(str(error)) from None
        if name:
            shell.user_ns[name] = answer
        display(answer)


def _words(line: str) -> list[str]:
    """Split at spaces outside brackets and quotes, so that `x[:8, 0]` stays one word."""
    words, depth = [""], 0
    for piece in _PIECE.findall(line):
        depth += (piece in ("(", "[", "{")) - (piece in (")", "]", "}"))
        if piece == "#":
            break
        is_option = words[-1].startswith("--") and piece == "="
        if (piece.isspace() or is_option) and depth <= 0:
            words.append("")
        else:
            words[-1] += piece
    return [word for word in words if word]


def _arguments(words: list[str], names: dict[str, Any]) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    places = ["model", "example", "target"]
    while words:
        word = words.pop(0)
        if word in _FLAGS:
            arguments.update([_FLAGS[word]])
        elif word in _EVALUATED or word in _LITERAL:
            if not words or words[0].startswith("--"):
                raise UsageError(f"{word} needs a value. {_USAGE}")
            value = words.pop(0)
            while word == "--gpu" and words and _continues_a_card(words[0], len(places), names):
                value += " " + words.pop(0)
            if word in _LITERAL:
                arguments[_LITERAL[word]] = value.strip("\"'")
            elif word in ("--optimizer", "--loss") and value.isidentifier() and value not in names:
                arguments[_EVALUATED[word]] = value
            else:
                arguments[_EVALUATED[word]] = _evaluate(value, names)
        elif word.startswith("-"):
            raise UsageError(f"%memfit has no option {word[:40]!r}. {_USAGE}")
        elif places:
            arguments[places.pop(0)] = _evaluate(word, names)
        else:
            raise UsageError(f"%memfit did not expect {word[:40]!r}. {_USAGE}")
    if len(places) > 2:
        raise UsageError(f"%memfit needs a model and an example of its input. {_USAGE}")
    return arguments


def _continues_a_card(word: str, places_left: int, names: dict[str, Any]) -> bool:
    """A card's name may come without quotes, where the word cannot be the model or its example."""
    is_code = places_left == 3 or (places_left == 2 and re.split(r"\W", word)[0] in {*names, ""})
    return not is_code and not word.startswith("-")


def _evaluate(expression: str, names: dict[str, Any]) -> Any:
    try:
        return eval(compile(ast.parse(expression, mode="eval"), "<memfit>", "eval"), names)
    except Exception as error:
        reason = f"{type(error).__name__}: {error}"
        raise UsageError(f"%memfit could not evaluate {expression[:60]!r} ({reason}).") from None
