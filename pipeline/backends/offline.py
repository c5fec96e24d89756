"""Settings that stop Ray and MLflow from calling home. They read them on import."""

import os

NO_TELEMETRY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
}
# Without it, Ray listens on the outward address, and finds it with a socket aimed outside.
LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
QUIET_AND_PROMPT = {
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",  # How soon the workers' end is noticed.
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # A process a run, and any lost node is survived without it.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",  # By default, a call to a server that is down blocks for minutes.
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


def is_embedded() -> bool:
    return os.environ.get("RAY_ADDRESS", "") in ("", "local")


def apply() -> None:
    for name, value in (NO_TELEMETRY | QUIET_AND_PROMPT | (LOOPBACK_ONLY if is_embedded() else {})).items():
        os.environ.setdefault(name, value)
