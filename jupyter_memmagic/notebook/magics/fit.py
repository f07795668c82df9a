"""`%memfit`."""

import ast
import re
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, line_magic, magics_class, needs_local_scope, no_var_expand

from jupyter_memmagic.notebook.magics.options import Syntax
from jupyter_memmagic.safety import signals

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
_SYNTAX = Syntax("memfit", tuple(_FLAGS), (*_EVALUATED, *_LITERAL), takes_code=True)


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
        with signals.held():  # An import that is cut off leaves its modules half made.
            from IPython.display import display

            from jupyter_memmagic.estimation.api import estimate
            from jupyter_memmagic.estimation.request import EstimateError

        shell: Any = self.shell
        arguments = _arguments(line, {**shell.user_ns, **(local_ns or {})})
        name = arguments.pop("output", None)
        try:
            answer = estimate(**arguments)
        except EstimateError as error:
            raise UsageError(str(error)) from None
        if name:
            shell.user_ns[name] = answer
        display(answer)


def _arguments(line: str, names: dict[str, Any]) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    places, in_card = ["model", "example", "target"], False
    for item in _SYNTAX.items(line):
        option, value = item.option, item.value
        if option is None and in_card and _continues_a_card(value, len(places), names):
            arguments["gpu"] += f" {value}"
            continue
        in_card = option == "--gpu"
        if option is None and not places:
            raise _SYNTAX.unexpected(item)
        if option is None:
            arguments[places.pop(0)] = _evaluate(value, names)
        elif option in _FLAGS:
            arguments.update([_FLAGS[option]])
        elif option in _LITERAL:
            arguments[_LITERAL[option]] = item.variable if option == "-o" else value.strip("\"'")
        elif option in ("--optimizer", "--loss") and value.isidentifier() and value not in names:
            arguments[_EVALUATED[option]] = value
        else:
            arguments[_EVALUATED[option]] = _evaluate(value, names)
    if len(places) > 2:
        raise UsageError(
            "%memfit needs a model and an example of its input, as in "
            '`%memfit model x [y] --batch 64 --gpu "RTX 3090"`. `%memfit?` has the rest.'
        )
    return arguments


def _continues_a_card(word: str, places_left: int, names: dict[str, Any]) -> bool:
    """A card's name may come without quotes, where the word cannot be the model or its example."""
    return places_left < 2 or (places_left == 2 and re.split(r"\W", word)[0] not in {*names, ""})


def _evaluate(expression: str, names: dict[str, Any]) -> Any:
    try:
        return eval(compile(ast.parse(expression, mode="eval"), "<memfit>", "eval"), names)
    except Exception as error:
        reason = f"{type(error).__name__}: {error}"
        raise UsageError(f"%memfit could not evaluate {expression[:60]!r} ({reason}).") from None
