"""Move a coarse estimate's edge to where the image's colours change.

A patch-sized estimate keeps a rim of background, and that rim would carry the shortcut through
every swap.
"""

from torch import Tensor
from torch.nn import functional

LEVELS = 12  # Of each colour channel.
ROUNDS = 2
WINDOW = 5
UNSEEN = 0.3  # The weight, spread over all colours, that keeps a rare colour from deciding.


def sharpen(probabilities: Tensor, images: Tensor) -> Tensor:
    """Weigh each pixel by whether its colour is commoner in the evidence or in the rest.

    Args:
        probabilities: (batch, K, h, w), at any resolution.
        images: (batch, 3, H, W), in [0, 1].

    Returns:
        (batch, K, H, W).
    """
    probabilities = functional.interpolate(probabilities, images.shape[2:], mode="bilinear")
    prior = probabilities.logit(1e-3)
    red, green, blue = (images * LEVELS).floor().clamp(max=LEVELS - 1).split(1, 1)
    colours = ((red * LEVELS + green) * LEVELS + blue).long().expand_as(prior).flatten(2)

    def log_frequency(weights: Tensor) -> Tensor:
        counts = prior.new_zeros(*prior.shape[:2], LEVELS**3).scatter_add(
            2, colours, weights.flatten(2)
        )
        return (counts / counts.sum(2, keepdim=True).clamp(min=1) + UNSEEN / LEVELS**3).log()

    for _ in range(ROUNDS):
        odds = log_frequency(probabilities**2) - log_frequency((1 - probabilities) ** 2)
        by_pixel = odds.gather(2, colours).view_as(prior)
        nearby = functional.avg_pool2d(by_pixel, WINDOW, 1, WINDOW // 2, count_include_pad=False)
        probabilities = (prior + nearby).sigmoid()
    return probabilities
