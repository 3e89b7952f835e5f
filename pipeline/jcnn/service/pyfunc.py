"""The model as MLflow loads it: image files' bytes in, the columns of `jcnn predict` out."""

from typing import Any

import pandas as pd
from mlflow import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel


class ImageClassifier(PythonModel):
    def load_context(self, context: Any) -> None:
        from jcnn.models.classifier import load_model

        self.model = load_model(context.artifacts["model"])

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        from jcnn.errors import DataError
        from jcnn.service.serving import answer

        heatmap = bool((params or {}).get("heatmap"))
        try:
            return answer(self.model, list(model_input["image"]), heatmap=heatmap)
        except DataError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None


set_model(ImageClassifier())
