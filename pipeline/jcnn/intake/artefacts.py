"""Read `data.artefacts`: annotations in any format that mark a shortcut, not the evidence."""

import os
from dataclasses import replace

from jcnn.config import DataSettings
from jcnn.data.cache import Memo
from jcnn.errors import DataError
from jcnn.intake import masks, roles, samples
from jcnn.intake.inventory import Inventory
from jcnn.intake.problems import Cause
from jcnn.intake.samples import Sample
from jcnn.intake.survey import Survey


def hide(inventory: Inventory) -> Inventory:
    """Return the inventory less the artefacts' files, which may lie among the images."""
    if not inventory.artefacts:
        return inventory
    found = roles.assign(replace(inventory, annotations=inventory.artefacts))
    paths = {file.path for file in (*found.masks, *found.documents)}
    root = os.path.abspath(inventory.images.path)  # noqa: PTH100 - as `roles` spells it.
    return _with_images(
        inventory, {n for n in inventory.images.hashes if f"{root}/{n}" not in paths}
    )


def mark(
    everything: list[Sample], inventory: Inventory, survey: Survey, data: DataSettings, memo: Memo
) -> None:
    """Set each sample's artefacts, and add what is amiss to the survey's problems."""
    if not inventory.artefacts:
        return
    own = replace(_with_images(inventory, set(survey.headers)), annotations=inventory.artefacts)
    try:
        found = Survey(own, data.artefact_foreground, memo)
    except DataError as error:
        raise DataError(
            f"In data.artefacts, whose foreground is data.artefact_foreground: {error}"
        ) from None
    # A MATLAB image holds its own mask, which is of the evidence.
    found.maps = {
        name: [m for m in maps if m.file.source >= 0] for name, maps in found.maps.items()
    }
    masks.draw(marked := samples.from_survey(found), found, memo)
    if not any(sample.masks for sample in marked):
        names = ", ".join(str(source.path) for source in inventory.artefacts)
        raise DataError(f"{names}: nothing is marked. Correct data.artefacts, or set it to [].")
    for sample, twin in zip(everything, marked, strict=True):
        sample.artefacts = masks.union(twin) if twin.masks else None
    survey.problems += [p for p in found.problems if p.cause is not Cause.NO_OBJECTS]


def _with_images(inventory: Inventory, names: set[str]) -> Inventory:
    hashes = {name: value for name, value in inventory.images.hashes.items() if name in names}
    return replace(inventory, images=replace(inventory.images, hashes=hashes))
