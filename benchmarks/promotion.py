"""Simulate how often a challenger is promoted: `python -m benchmarks.promotion`."""

import numpy as np
from scipy.stats import norm

from jcnn.evaluation.promotion import Comparison, decide

MARGIN = 0.15
CHAMPION = (0.95, 0.95)
CHALLENGERS = {
    "4 points better": (0.99, 0.99),
    "As good": CHAMPION,
    "5 points worse": (0.9, 0.9),
    "15 points worse in one class": (0.8, 0.95),
}
COUNTS = (12, 20, 30, 50, 100)


def share_promoted(
    champion: tuple[float, float], challenger: tuple[float, float], count: int, trials: int
) -> float:
    """Draw `count` images a class for two models of these accuracies.

    The models mostly agree on which images are hard, and an image is about as hard when swapped.
    """
    rng, wins = np.random.default_rng(0), 0
    limits = norm.ppf([champion, challenger]).repeat(count, 1)[..., None]
    for _ in range(trials):
        shared, own = rng.normal(size=2 * count), rng.normal(size=(2, 2 * count))
        hardness = 0.7**0.5 * shared + 0.3**0.5 * own
        views = 0.8**0.5 * hardness[..., None] + 0.2**0.5 * rng.normal(size=(2, 2 * count, 5))
        right = (views < limits).astype(float)
        comparison = Comparison(
            classes=["a", "b"],
            champion_classes=["a", "b"],
            targets=np.eye(2, dtype=bool).repeat(count, 0),
            units=np.arange(2 * count),
            unchanged=right[..., :1],
            swapped=right[..., 1:].mean(2, keepdims=True),
            kept=0.2,
        )
        wins += decide(comparison, MARGIN, {}, {}).promote
    return wins / trials


if __name__ == "__main__":
    print("| Validation images a class |", " | ".join(map(str, COUNTS)), "|")
    print("|-" * (len(COUNTS) + 1) + "|")
    for name, challenger in CHALLENGERS.items():
        shares = (share_promoted(CHAMPION, challenger, count, 1000) for count in COUNTS)
        print(f"| {name} |", " | ".join(f"{share:.0%}" for share in shares), "|")
