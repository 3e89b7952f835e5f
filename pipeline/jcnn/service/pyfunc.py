"""The model as MLflow loads it: image files' bytes in, the columns of `jcnn predict` out."""

import json
import sys
from typing import Any

import pandas as pd
from mlflow import MlflowException
from mlflow.models import set_model
from mlflow.protos.databricks_pb2 import INVALID_PARAMETER_VALUE
from mlflow.pyfunc.model import PythonModel


class Refusal(MlflowException):
    """MLflow's server puts the request's bytes before a message. This one keeps to the cause."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause, INVALID_PARAMETER_VALUE)
        self.cause = cause

    def serialize_as_json(self) -> str:
        return json.dumps({"error_code": self.error_code, "message": self.cause})


class ImageClassifier(PythonModel):
    def load_context(self, context: Any) -> None:
        from jcnn.device import choose_device, keep_freed_memory
        from jcnn.models.classifier import Classifier
        from jcnn.service.batcher import Batcher

        if "mlflow.pyfunc.scoring_server.app" in sys.modules:  # Only then is the process ours.
            keep_freed_memory()
        self.batcher = Batcher(lambda: Classifier.load(context.artifacts["model"]), choose_device())

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        from jcnn.errors import DataError
        from jcnn.service.serving import answer

        heatmap = bool((params or {}).get("heatmap"))
        try:
            return answer(self.batcher, list(model_input["image"]), heatmap=heatmap)
        except DataError as error:
            raise Refusal(str(error)) from None


set_model(ImageClassifier())
