"""MLflow tracking: a parent run per pipeline run, and a child run per variant.

Steps find their parent run by the run key in the environment, because a run id among their
parameters would change their cache keys. Each step that runs logs its own results. The publish
step logs whatever is missing, which covers cached variants and temporary server outages.

No other package imports MLflow.
"""

from ctrflow.environment import override_environment

NO_TELEMETRY = {"MLFLOW_DISABLE_TELEMETRY": "true"}

# MLflow creates its telemetry client on import, unless this variable is set at that moment.
with override_environment(NO_TELEMETRY):
    import mlflow  # noqa: F401
