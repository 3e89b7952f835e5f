"""The model as MLflow loads it: image files' bytes in, the columns of `jcnn predict` out."""

import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel


class ImageClassifier(PythonModel):
    def load_context(self, context: Any) -> None:
        from jcnn.models.classifier import load_model

        self.model = load_model(context.artifacts["model"])

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        from jcnn.evaluation.predict import predict

        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, f"{number}.png") for number in range(len(model_input))]
            for path, content in zip(paths, model_input["image"], strict=True):
                path.write_bytes(content)  # Files are read by their content, not their suffix.
            return predict(self.model, paths).drop(columns="image")


set_model(ImageClassifier())
