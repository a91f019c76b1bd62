"""An export as an MLflow model. MLflow stores this file with it, so nothing is pickled."""

import io
from pathlib import Path

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel, PythonModelContext

from railfast.inference.exported import load_export

COLUMNS = ("image", "label", "score", "x1", "y1", "x2", "y2")


class Detector(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        self.predictor = load_export(Path(context.artifacts["export"]))

    def predict(
        self,
        context: PythonModelContext,
        model_input: pd.DataFrame,
        params: dict[str, float] | None = None,
    ) -> pd.DataFrame:
        """From a column `image` of files' bytes to a row per detection, with its image's number."""
        rows = []
        for number, content in enumerate(model_input["image"]):
            for row in self.predictor.predict(io.BytesIO(content), (params or {}).get("conf")):
                if "error" in row:
                    raise MlflowException.invalid_parameter_value(f"Image {number} {row['error']}")
                rows.append((number, row["label"], row["score"], *row["box"]))
        return pd.DataFrame(rows, columns=COLUMNS)


set_model(Detector())
