"""The networks that are not timm's. The paper's four have the settings of its Table 1."""

from dataclasses import dataclass

SMALL = "small"  # jcnn's own network, for training from scratch.


@dataclass(frozen=True, kw_only=True)
class PaperNetwork:
    filters: tuple[int, ...]
    batch_size: int
    epochs: int
    learning_rate: float = 1e-4
    dropout: float = 0.3
    feature_maps: int = 16  # Of the jCNN-F head.


PAPER_NETWORKS = {
    "paper-pets": PaperNetwork(
        filters=(128, 128, 64, 64, 32, 32, 16, 16), batch_size=64, epochs=500
    ),
    "paper-aeroplane-cow": PaperNetwork(filters=(128, 128, 64, 64, 32), batch_size=16, epochs=200),
    "paper-brain": PaperNetwork(
        filters=(64, 64, 64, 32, 32, 32), batch_size=32, epochs=150, learning_rate=1e-5, dropout=0
    ),
    "paper-idrid": PaperNetwork(
        filters=(32, 32, 16, 16, 8, 8), batch_size=5, epochs=200, feature_maps=3
    ),
}
