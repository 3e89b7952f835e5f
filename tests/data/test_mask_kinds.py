import numpy as np
import pytest

from jcnn.data import selection
from jcnn.data.mask_kinds import spoil
from jcnn.errors import SettingsError
from tests import toy


def test_each_kind_lies_where_its_name_says():
    y, x = np.indices((50, 60))
    disc = (y - 15) ** 2 + (x - 20) ** 2 <= 100
    masks = np.stack([disc, disc & False])[:, None]
    kinds = {kind: spoil(masks, kind) for kind in ("coarse", "box", "part", "elsewhere")}
    assert not any(spoilt[1].any() for spoilt in kinds.values())
    coarse, box, part, elsewhere = (spoilt[0, 0] for spoilt in kinds.values())
    assert coarse[disc].all()
    assert 1.3 < coarse.sum() / disc.sum() < 2
    assert box.sum() == box[5:26, 10:31].sum() == 21 * 21
    assert not part[~disc].any()
    assert part.sum() / disc.sum() == pytest.approx(1 / 3, abs=0.06)
    assert not elsewhere[coarse].any()
    assert elsewhere.sum() == pytest.approx(disc.sum(), rel=0.05)


def test_masks_can_be_held_to_one_class(biased):
    rows = selection.mask_rows(
        biased.dataset, toy.settings(biased.folder, data__mask_classes="disc")
    )
    assert biased.dataset.targets[rows].sum(0).tolist() == [0, 4]
    with pytest.raises(SettingsError, match="Did you mean disc"):
        selection.mask_rows(biased.dataset, toy.settings(biased.folder, data__mask_classes="disk"))
