"""Train image classifiers that look at the evidence, and prove that they do."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jcnn.adapters.load import open_model
    from jcnn.evaluation.predict import predict
    from jcnn.evaluation.python_audit import audit
    from jcnn.explain.causal import causal_effects
    from jcnn.explain.methods import attribute
    from jcnn.models.heads import ClassMapHead, FeatureMapHead
    from jcnn.models.losses import jcnn_c_loss, jcnn_f_loss, share_inside
    from jcnn.notebook import Model, fit, load_model
    from jcnn.report.heatmaps import plot_curves

__version__ = "0.4.0"
_HOMES = {
    "ClassMapHead": "models.heads",
    "FeatureMapHead": "models.heads",
    "Model": "notebook",
    "attribute": "explain.methods",
    "audit": "evaluation.python_audit",
    "causal_effects": "explain.causal",
    "fit": "notebook",
    "jcnn_c_loss": "models.losses",
    "jcnn_f_loss": "models.losses",
    "load_model": "notebook",
    "open_model": "adapters.load",
    "plot_curves": "report.heatmaps",
    "predict": "evaluation.predict",
    "share_inside": "models.losses",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    """Import on first use, so that commands and stages that need no torch start without it."""
    if name not in _HOMES:
        raise AttributeError(f"module 'jcnn' has no attribute {name!r}")
    return getattr(import_module(f"jcnn.{_HOMES[name]}"), name)
