"""What kind of network a backbone's name or folder stands for."""

from typing import Literal

from jcnn.networks import PAPER_NETWORKS, SMALL

DINO_SMALL, DINO_BASE = "vit_small_patch14_dinov2.lvd142m", "vit_base_patch14_dinov2.lvd142m"


def family_of(name: str) -> Literal["vit", "resnet", "other"]:
    """Return "vit" only for a plain vision transformer, from which patches can be dropped."""
    if name in (DINO_SMALL, DINO_BASE):
        return "vit"
    if name == SMALL or name in PAPER_NETWORKS:
        return "other"
    # These take seconds, which the defaults need not spend.
    from timm.models import is_model_in_modules

    from jcnn.models.backbones import architecture_of

    architecture = architecture_of(name)
    if is_model_in_modules(architecture, ["vision_transformer"]):
        return "vit"
    return "resnet" if architecture.startswith("resnet") else "other"
