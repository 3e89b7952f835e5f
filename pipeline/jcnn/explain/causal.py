"""ACE (Chattopadhyay et al. 2019) and A-ACE (Yadu et al. 2021), from interventions on the input."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor

from jcnn.adapters.load import ModelLike, as_module
from jcnn.errors import SettingsError
from jcnn.explain import interventions
from jcnn.explain.question import Question, asking, images_a_pass
from jcnn.explain.regions import Regions, partition

Baseline = Literal["auto", "mean", "observed"] | float
Levels = Literal["auto", "colours"] | int

ESTIMATORS = {
    "monte-carlo": interventions.monte_carlo,
    "taylor": interventions.taylor,
    "gradient": interventions.gradient,
}
LINKS: dict[str, interventions.Link] = {"probability": torch.sigmoid, "log-odds": torch.clone}
GREYS = 8
# The RGB cube's eight octants, from dark to light.
COLOURS = (
    np.array([(red, green, blue) for green in (1, 3) for red in (1, 3) for blue in (1, 3)]) / 4
)
BLUR = 0.2  # Of a region's side.
MOST_SWEPT_REGIONS = 64 * 64


@dataclass(frozen=True, kw_only=True)
class Effects:
    """What the model says when each region in turn is set to each level.

    Attributes:
        regions: (H, W), each pixel's region.
        levels: The midpoints of equal parts of `span`: greys (levels,), or colours (levels, 3).
        expectations: (regions, levels), E[f | do(region = level)].
        observed: E[f] with no intervention.
        baselines: (regions,), from which the curves are measured.
        blur: The σ, in pixels, over which a region fades towards weaker neighbours. The borders
            of a grid or of superpixels are arbitrary, so an effect says little about the rim.
    """

    regions: np.ndarray
    span: tuple[float, float]
    levels: np.ndarray
    expectations: np.ndarray
    observed: float
    baselines: np.ndarray
    blur: float

    @property
    def curves(self) -> np.ndarray:
        """(regions, levels): ACE(a) = E[f | do(region = a)] − baseline."""
        return self.expectations - self.baselines[:, None]

    @property
    def ace(self) -> np.ndarray:
        """(regions,): the signed effect of a region as it is, against the mean over all levels."""
        return self.observed - self.expectations.mean(1)

    @property
    def a_ace(self) -> np.ndarray:
        """(regions,): ∫ |ACE(a)| da."""
        return np.abs(self.curves).mean(1) * (self.span[1] - self.span[0])

    def heat(self, method: str = "a-ace") -> np.ndarray:
        """Return `ace` or `a-ace` as a map (H, W)."""
        values = {"ace": self.ace, "a-ace": self.a_ace}[method][self.regions]
        blurred = gaussian_filter(values, self.blur, mode="nearest")
        return blurred.clip(values.clip(max=0), values.clip(min=0))


@torch.inference_mode(False)
def causal_effects(
    model: ModelLike,
    images: Tensor,
    regions: Regions = "grid",
    *,
    target: int | str | None = None,
    versus: int | str | None = None,
    multilabel: bool = False,
    span: tuple[float, float] | None = None,
    estimator: str = "auto",
    levels: Levels = "auto",
    baseline: Baseline = "auto",
    output: str = "probability",
) -> Effects:
    """Measure the causal effect of regions, over a data set or around one image.

    Example:
        >>> effects = jcnn.causal_effects(model, training_images, "pixels", target=5, versus=6)
        >>> effects.heat("a-ace"), effects.curves

    Args:
        images: A sample of the data (n, channels, H, W), or one image (channels, H, W).
        baseline: "mean" of a region's curve, the output "observed" with no intervention, or the
            output at a given grey. "auto" is "mean" over data and "observed" around one image.
        output: "probability" or "log-odds".

    The other arguments are those of `jcnn.attribute`.
    """
    samples = torch.as_tensor(images).detach().clone()
    samples = samples[None] if samples.ndim == 3 else samples
    model = as_module(model)
    with asking(model, samples, target, versus, multilabel=multilabel, span=span) as question:
        return intervene(question, samples, regions, estimator, levels, baseline, output)


def intervene(
    question: Question,
    samples: Tensor,
    regions: Regions,
    estimator: str = "auto",
    levels: Levels = "auto",
    baseline: Baseline = "auto",
    output: str = "probability",
) -> Effects:
    labels = partition(samples.mean(0), regions)
    if estimator == "auto":
        estimator = "monte-carlo" if labels.max() < MOST_SWEPT_REGIONS else "gradient"
    if baseline == "auto":
        baseline = "mean" if len(samples) > 1 else "observed"
    _check(estimator, baseline, output)
    if estimator == "gradient" or (estimator == "taylor" and len(samples) > 1):
        instead = f"monte-carlo, on at most {MOST_SWEPT_REGIONS:,} regions"
        question.need_gradients(samples[0], f"The {estimator} estimator", instead)

    grid = _sweep(levels, samples, question.span)
    values = [*grid] if isinstance(baseline, str) else [*grid, baseline]
    swept = samples.new_tensor(np.array([np.broadcast_to(one, samples.shape[1]) for one in values]))
    link, members = LINKS[output], torch.from_numpy(labels).to(samples.device)
    expectations = ESTIMATORS[estimator](question, link, samples, members, swept).numpy()
    with torch.no_grad():
        log_odds = torch.cat([*map(question.log_odds, samples.split(images_a_pass(samples)))])
    observed = float(link(log_odds.cpu().double()).mean())
    if baseline == "observed":
        baselines = np.full(len(expectations), observed)
    else:
        baselines = expectations.mean(1) if baseline == "mean" else expectations[:, -1]
    arbitrary = isinstance(regions, str) and regions != "pixels"
    return Effects(
        regions=labels,
        span=question.span,
        levels=grid,
        expectations=expectations[:, : len(grid)],
        observed=observed,
        baselines=baselines,
        blur=BLUR * (labels.size / len(expectations)) ** 0.5 if arbitrary else 0.0,
    )


def _sweep(levels: Levels, samples: Tensor, span: tuple[float, float]) -> np.ndarray:
    """Greys alone would miss a model that waits for one colour, and takes all others alike."""
    (low, high), rgb = span, samples.shape[1] == 3
    if levels == "auto":
        coloured = rgb and (samples.amax(1) - samples.amin(1)).max() > 0.02 * (high - low)
        levels = "colours" if coloured else GREYS
    if levels == "colours" and rgb:
        return low + (high - low) * COLOURS
    if isinstance(levels, str) or levels < 2:
        raise SettingsError(f"The levels are 2 or more greys, or colours for RGB, not {levels}.")
    return low + (high - low) * (np.arange(levels) + 0.5) / levels


def _check(estimator: str, baseline: Baseline, output: str) -> None:
    if estimator not in ESTIMATORS:
        raise SettingsError(f"The estimator {estimator} is unknown. Use {', '.join(ESTIMATORS)}.")
    if output not in LINKS:
        raise SettingsError(f"The output {output} is unknown. Use {' or '.join(LINKS)}.")
    if isinstance(baseline, str) and baseline not in ("mean", "observed"):
        raise SettingsError(f"The baseline {baseline} is unknown. Use mean, observed or a level.")
