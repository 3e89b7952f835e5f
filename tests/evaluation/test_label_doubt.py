import numpy as np
import pytest

from jcnn.data.selection import folds
from jcnn.evaluation.label_doubt import FOLDS, Judges


def doubt_labels(vectors, targets, units, *, multilabel):
    given = vectors, targets, folds(units, FOLDS)
    return Judges(*given, multilabel=multilabel).doubt(*given)


def clusters(classes, count=600):
    rng = np.random.default_rng(0)
    labels = np.arange(count) % classes
    return rng.normal(size=(classes, 40))[labels] + rng.normal(size=(count, 40)), labels


@pytest.mark.parametrize("classes", [2, 10])
def test_flipped_labels_lead_and_get_their_true_class(classes):
    vectors, labels = clusters(classes)
    given = np.where(np.arange(600) < 18, (labels + 1) % classes, labels)
    targets = np.eye(classes, dtype=bool)[given]
    doubt, suggested = doubt_labels(vectors, targets, np.arange(600), multilabel=False)
    assert np.mean(np.argsort(-doubt)[:18] < 18) >= 0.9
    assert np.mean(suggested.argmax(1)[:18] == labels[:18]) >= 0.9


def test_a_rare_class_is_not_doubted_for_being_rare():
    rare = np.arange(600) < 30
    vectors = np.random.default_rng(0).normal(size=(600, 40)) + 4.5 * rare[:, None] * np.eye(40)[0]
    targets = np.stack([~rare, rare], 1)
    doubt = doubt_labels(vectors + 3, targets, np.arange(600), multilabel=False).doubt
    assert (doubt[rare] > 0.5).sum() <= 4


def test_a_patients_other_images_do_not_vouch_for_a_wrong_label():
    vectors, labels = (part.repeat(8, 0) for part in clusters(2, 60))
    units = np.arange(60).repeat(8)
    targets = np.eye(2, dtype=bool)[np.where(units == 0, 1, labels)]
    assert doubt_labels(vectors, targets, units, multilabel=False).doubt[:8].min() > 0.8


def test_one_wrong_label_among_several_is_found():
    vectors, labels = clusters(4)
    targets = np.stack([labels % 2 == 1, labels >= 2], 1)
    targets[7, 1] ^= True
    assert doubt_labels(vectors, targets, np.arange(600), multilabel=True).doubt.argmax() == 7
