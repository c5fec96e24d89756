"""What MLflow runs to load the logged model. The file itself is logged, so nothing is pickled."""

from typing import Any

import numpy as np
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel


class DescriptorModel(PythonModel):
    # MLflow reads a hint on the input as a schema, and has none for clouds of several sizes.
    _skip_type_hint_validation = True

    def load_context(self, context: Any) -> None:
        # Not at the top: logging runs this file too, in a process that has no need of torch.
        from pipeline.describer import Describer
        from pipeline.models.model import Model

        self.describer = Describer(Model.load(context.artifacts["model"]))

    def predict(self, context: Any, model_input, params: Any = None) -> np.ndarray:  # type: ignore[no-untyped-def]
        """Describes one array or several, each a cloud or a graph's edges.

        It takes no paths, because the model may be served to others.
        """
        several = not hasattr(model_input, "columns") and np.ndim(model_input[0]) == 2
        return self.describer.describe(
            [np.asarray(shape, float) for shape in (model_input if several else [model_input])]
        )


set_model(DescriptorModel())
