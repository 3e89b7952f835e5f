"""One call for every method and any classifier."""

from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor

from jcnn.adapters.load import ModelLike, as_module
from jcnn.errors import JcnnError, SettingsError, suggest
from jcnn.explain import CAPTUM_METHODS, CAUSAL_METHODS, GRADIENT_FREE, METHODS
from jcnn.explain.causal import Levels, intervene
from jcnn.explain.fixations import fixation_map
from jcnn.explain.gradients import class_activation, integrated_gradients
from jcnn.explain.question import Question, asking
from jcnn.explain.regions import Regions


@torch.inference_mode(False)
def attribute(
    model: ModelLike,
    image: Tensor,
    method: str = "a-ace",
    *,
    target: int | str | None = None,
    versus: int | str | None = None,
    multilabel: bool = False,
    span: tuple[float, float] | None = None,
    regions: Regions = "superpixels",
    estimator: str = "auto",
    levels: Levels = "auto",
    layer: str | None = None,
) -> np.ndarray:
    """Return a map, float32 (H, W), of what a classifier's answer rests on.

    Example:
        >>> heat = jcnn.attribute(model, image, "a-ace", target=3, versus=5)

    Args:
        model: A module or function from a batch of images to logits, or a path that
            `jcnn.open_model` takes. Its mode, hooks and gradients stay as they are.
        image: Float (channels, H, W), prepared as the model expects and on its device. For a path
            or an opened model, that is RGB in [0, 1] at any size.
        method: One of `jcnn.explain.METHODS`.
        target: The class, by index or, if the model has names, by name. By default, its answer.
        versus: A class to tell it from. By default, all others.
        multilabel: Whether each logit has a sigmoid of its own. A jcnn model knows this itself.
        span: A pixel's lowest and highest value. By default [0, 1], or the image's own range if
            it leaves that.
        regions: For ace, a-ace and lime: "superpixels" or "grid", with an optional count as in
            "grid:100"; "pixels"; or a mask (H, W), in which each value is a region.
        estimator: For ace and a-ace: "monte-carlo", "taylor" or "gradient". "auto" is the first,
            or the last for over 4,096 regions.
        levels: For ace and a-ace, what each region is set to in turn: a number of greys, or eight
            "colours". "auto" is the colours, or eight greys for an image that has no colour.
        layer: For gradcam: a module's name. By default, the last feature maps.
    """
    check_method(method)
    image = torch.as_tensor(image).detach().clone()
    image = image[0] if image.ndim == 4 and len(image) == 1 else image
    model = as_module(model)
    with asking(model, image[None], target, versus, multilabel=multilabel, span=span) as question:
        return heat_map(question, image, method, regions, estimator, levels, layer)


def heat_map(
    question: Question,
    image: Tensor,
    method: str,
    regions: Regions = "superpixels",
    estimator: str = "auto",
    levels: Levels = "auto",
    layer: str | None = None,
) -> np.ndarray:
    heat: Tensor | np.ndarray
    if method not in GRADIENT_FREE:
        question.need_gradients(image, method, f"one of {', '.join(GRADIENT_FREE)}")
    if method in CAUSAL_METHODS:
        heat = intervene(question, image[None], regions, estimator, levels).heat(method)
    elif method == "gradcam":
        heat = class_activation(question, image, layer)
    elif method == "fixations":
        heat = fixation_map(question, image)
    elif method == "integrated-gradients":
        heat = integrated_gradients(question, image)
    else:
        from jcnn.explain import rivals

        if method == "lime":
            heat = rivals.lime(question, image, regions)
        else:
            heat = (rivals.deeplift if method == "deeplift" else rivals.occlusion)(question, image)
    return torch.as_tensor(heat).detach().float().cpu().numpy()


def check_method(method: str) -> None:
    if method not in METHODS:
        raise SettingsError(
            f"The method {method} is unknown. Use {', '.join(METHODS)}.{suggest(method, METHODS)}"
        )
    if method in CAPTUM_METHODS and find_spec("captum") is None:
        raise JcnnError(f"{method} needs captum. Install jcnn with its `explain` extra.")
