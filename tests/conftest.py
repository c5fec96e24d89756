import os

import pytest

for outside in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI"):
    os.environ.pop(outside, None)
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

import pipeline.runtime  # noqa: E402, F401  (keeps Ray and MLflow on loopback)


@pytest.fixture(scope="session")
def ray_up():
    """One embedded Ray for every test that needs it in this process."""
    from pipeline.runtime.session import ray_session

    with ray_session():
        yield
