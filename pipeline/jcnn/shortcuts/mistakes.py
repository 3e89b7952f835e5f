"""Find a background shortcut in images where the background does not go with the class.

There, a class's backgrounds are like any other's, and the usual swap changes nothing. But the
images that a fooled model gets wrong have the backgrounds that it takes for its answer.
"""

from dataclasses import replace

import numpy as np

from jcnn.data.loader import Loader
from jcnn.shortcuts.audit import Answer, run_audit
from jcnn.shortcuts.material import held_out_material
from jcnn.shortcuts.verdict import Check, judge_mistakes

FEWEST_MISTAKES, LEAST_SHARE = 8, 0.1
MOST_SUBJECTS = 100


def swap_with_mistakes(answer: Answer, said: np.ndarray, loader: Loader) -> Check | None:
    """Paste rightly answered objects on the backgrounds of wrongly answered images.

    Args:
        said: The answers to all rows as they are, (rows, classes).
    """
    targets, usable = (
        loader.dataset.targets,
        (loader.located | loader.without_evidence) & said.any(1),
    )
    wrong = usable & (said != targets).any(1)
    if loader.dataset.multilabel or wrong.sum() < max(FEWEST_MISTAKES, LEAST_SHARE * usable.sum()):
        return None
    # A class that is seldom the wrong answer gives its own backgrounds too.
    seldom = said[:, said[wrong].sum(0) < FEWEST_MISTAKES].any(1)
    material = held_out_material(loader)
    right = material.subjects[(usable & ~wrong)[material.subjects]]
    material = replace(
        material,
        targets=np.where(wrong[:, None], said, targets),
        sources=np.flatnonzero(wrong | (usable & seldom)),
        subjects=right[np.argsort(material.lots[right])][:MOST_SUBJECTS],
    )
    (audit,) = run_audit([answer], material)
    return audit.gap and judge_mistakes(audit.gap)
