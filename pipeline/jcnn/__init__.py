"""Train image classifiers that look at the evidence, and prove that they do."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jcnn.adapters.load import open_model
    from jcnn.evaluation.predict import predict
    from jcnn.evaluation.python_audit import audit
    from jcnn.explain.causal import causal_effects
    from jcnn.explain.methods import attribute
    from jcnn.models.classifier import load_model
    from jcnn.models.heads import ClassMapHead, FeatureMapHead
    from jcnn.models.losses import jcnn_c_loss, jcnn_f_loss, share_inside
    from jcnn.report.heatmaps import plot_curves

__version__ = "0.4.0"
__all__ = [
    "ClassMapHead",
    "FeatureMapHead",
    "attribute",
    "audit",
    "causal_effects",
    "jcnn_c_loss",
    "jcnn_f_loss",
    "load_model",
    "open_model",
    "plot_curves",
    "predict",
    "share_inside",
]
_HOMES = (
    "models.heads",
    "models.losses",
    "models.classifier",
    "adapters.load",
    "evaluation.predict",
    "evaluation.python_audit",
    "explain.causal",
    "explain.methods",
    "report.heatmaps",
)


def __getattr__(name: str) -> Any:
    """Import on first use, so that commands and stages that need no torch start without it."""
    if name in __all__:
        modules = (import_module(f"jcnn.{home}") for home in _HOMES)
        return next(getattr(module, name) for module in modules if hasattr(module, name))
    raise AttributeError(f"module 'jcnn' has no attribute {name!r}")
