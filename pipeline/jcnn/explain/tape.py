"""Record a forward pass as a list of steps, whether the model uses modules or functions."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from jcnn.errors import SettingsError


@dataclass(eq=False)
class Step:
    """One call on tensors that stem from the image.

    Attributes:
        value: Its result, before any later step changed that in place.
        layer: The name and type of the module that made the call.
        arguments: Positional and named, with each such tensor replaced by the step that made it.
    """

    value: Tensor
    layer: str = "the image"
    function: Callable[..., Any] = torch.clone
    arguments: tuple[tuple[Any, ...], dict[str, Any]] = field(default_factory=lambda: ((), {}))

    @property
    def operation(self) -> str:
        return self.function.__name__.strip("_")

    @property
    def inputs(self) -> list["Step"]:
        return [leaf for leaf in tree_leaves(self.arguments) if isinstance(leaf, Step)]

    def call(self, function: Callable[..., Any], stand_in: Callable[["Step"], Tensor]) -> Any:
        """Call a function with this step's arguments, and with `stand_in` of each input."""
        positional, named = tree_map_only(Step, stand_in, self.arguments)
        return function(*positional, **named)


@torch.no_grad()
def record(model: nn.Module, run: Callable[[Tensor], Tensor], images: Tensor) -> list[Step]:
    """Return the steps of `run(images)` in order, from the images to its result."""
    tape = _Tape(images)
    with ExitStack() as stack:
        for name, module in model.named_modules():
            enter = partial(tape.enter, f"{name or 'model'} ({type(module).__name__})")
            stack.enter_context(module.register_forward_pre_hook(enter))
            stack.enter_context(module.register_forward_hook(tape.leave))
        with tape:
            result = run(images)
    if result not in tape.makers:
        raise SettingsError(
            "The model's steps cannot be followed. Pass it as a plain module, not as TorchScript."
        )
    return tape.steps[: tape.steps.index(tape.makers[result]) + 1]


class _Tape(TorchFunctionMode):
    def __init__(self, images: Tensor) -> None:
        super().__init__()
        self.steps = [Step(images.clone())]
        self.makers = {images: self.steps[0]}  # Tensors hash by identity.
        self.layers = ["the model's input or output"]

    def enter(self, layer: str, *_: Any) -> None:
        self.layers.append(layer)

    def leave(self, *_: Any) -> None:
        self.layers.pop()

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        arguments = tree_map_only(Tensor, lambda t: self.makers.get(t, t), (args, kwargs or {}))
        if any(isinstance(leaf, Step) for leaf in tree_leaves(arguments)):
            for tensor in (leaf for leaf in tree_leaves(result) if isinstance(leaf, Tensor)):
                self.steps.append(Step(tensor.clone(), self.layers[-1], function, arguments))
                self.makers[tensor] = self.steps[-1]
        return result
