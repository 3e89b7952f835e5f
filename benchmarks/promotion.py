"""How often is a challenger promoted? `python -m benchmarks.promotion`

Models are trained on more and fewer images, so that some are better than others: heads on a frozen
ResNet-18 for pets, and small networks from scratch for digits. A large held-out pool tells how
good each really is. A trial draws validation images from it, calibrates both models on those as the
pipeline does, and lets the gate decide.
"""

from itertools import permutations

import numpy as np
import torch
from PIL import Image
from scipy.special import softmax

from benchmarks.cases import SHARED, all_breeds, public
from jcnn import config
from jcnn.device import to_unit_range
from jcnn.evaluation.promotion import Comparison, closeness, decide
from jcnn.models.backbones import create_backbone
from jcnn.models.classifier import Classifier
from jcnn.models.spec import Spec
from jcnn.studies.attribution.digits import read_digits
from jcnn.training.linear import fit_linear
from jcnn.training.temperature import fit_temperature

MARGIN = config.load().promotion.margin
LEADS = {"10 points better": 0.10, "As good": 0.0, "5 points worse": -0.05}
WITHIN, TRIALS, COUNT = 0.01, 400, 20
WEAKEST = 0.75


@torch.no_grad()
def heads(samples, sizes, rng):
    """Return the logits of many heads on the pool, and the pool's labels."""
    pixels = np.stack([Image.fromarray(s.pixels()).resize((96, 96)) for s in samples])
    backbone = create_backbone("resnet18.a1_in1k", pretrained=True).eval()
    batches = to_unit_range(torch.from_numpy(pixels)).split(64)
    vectors = torch.cat([backbone(batch)[0].mean((2, 3)) for batch in batches])
    vectors = torch.nn.functional.normalize(vectors).numpy()
    labels = np.unique([s.label for s in samples], return_inverse=True)[1]
    targets, learned, models = (
        np.eye(labels.max() + 1, dtype=bool),
        rng.random(len(labels)) < 0.4,
        [],
    )
    for size in sizes:
        rows = draw(labels, learned, size, rng)
        weight, bias = fit_linear(vectors[rows], targets[labels[rows]], 1e-3, multilabel=False)
        models.append(vectors[~learned] @ weight.numpy().T + bias.numpy())
    return models, labels[~learned]


def networks(digits, sizes, rng):
    """As `heads`, for networks that learn from scratch."""
    pixels, names = read_digits(SHARED / "data/mnist")
    chosen = np.isin(names, digits)
    images = pixels[chosen].expand(-1, 3, -1, -1)
    labels = np.unique(np.asarray(names)[chosen], return_inverse=True)[1]
    learned, models = rng.random(len(labels)) < 0.4, []
    for size in sizes:
        model = Classifier(Spec(backbone="small", classes=list(map(str, digits)), size=(28, 28)))
        optimiser, rows = (
            torch.optim.AdamW(model.parameters(), 3e-3),
            draw(labels, learned, size, rng),
        )
        for batch in rng.choice(rows, (80, 16)):
            optimiser.zero_grad()
            logits = model(images[batch]).logits
            torch.nn.functional.cross_entropy(logits, torch.from_numpy(labels[batch])).backward()
            optimiser.step()
        with torch.no_grad():
            models.append(model.eval()(images[~learned]).logits.numpy())
    return models, labels[~learned]


def draw(labels, among, count, rng):
    kinds = (np.flatnonzero(among & (labels == kind)) for kind in np.unique(labels))
    return np.concatenate([rng.permutation(rows)[:count] for rows in kinds])


def is_promoted(champion, challenger, labels, rng, count=COUNT):
    rows = draw(labels, True, count, rng)
    targets = np.eye(labels.max() + 1, dtype=bool)[labels[rows]]
    logits = champion[rows], challenger[rows]
    said = [softmax(own / fit_temperature(own, targets, multilabel=False), 1) for own in logits]
    scores = closeness(np.array(said), targets, multilabel=False)
    classes = list(map(str, range(targets.shape[1])))
    comparison = Comparison(
        classes=classes,
        champion_classes=classes,
        targets=targets,
        units=rows,
        unchanged=scores,
        swapped=scores * np.nan,
        kept=None,
    )
    return decide(comparison, MARGIN, {}, {}).promote


def shares_promoted(models, labels, rng):
    weights = 1 / np.bincount(labels)[labels]
    accuracies = [np.average(logits.argmax(1) == labels, weights=weights) for logits in models]
    for lead in LEADS.values():
        pairs = [
            (models[old], models[new])
            for old, new in permutations(range(len(models)), 2)
            if abs(accuracies[new] - accuracies[old] - lead) < WITHIN and accuracies[old] > WEAKEST
        ]
        chosen = rng.integers(len(pairs), size=TRIALS)
        yield np.mean([is_promoted(*pairs[at], labels, rng) for at in chosen])


def families(rng):
    pets, breeds = public.per_class(public.pets(rng), 0, 500), all_breeds(rng)
    five = sorted({sample.label for sample in breeds})[:5]
    sizes = np.geomspace(2, 200, 60).round().astype(int)
    return {
        "Cats and dogs": heads(pets, sizes, rng),
        "Five breeds": heads([s for s in breeds if s.label in five], sizes, rng),
        "Digits 4 and 9": networks([4, 9], sizes[::2], rng),
        "Digits 3, 5 and 8": networks([3, 5, 8], sizes[::2], rng),
    }


def main():
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    print("| Models |", " | ".join(LEADS), "|\n" + "|-" * (len(LEADS) + 1) + "|")
    for name, family in families(rng).items():
        print(f"| {name} |", " | ".join(f"{s:.0%}" for s in shares_promoted(*family, rng)), "|")


if __name__ == "__main__":
    main()
