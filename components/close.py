from ctrflow.components import step


@step
def close() -> None:
    """After a cluster run, terminate the MLflow runs that failed or cancelled runs left RUNNING."""
    import os

    from ctrflow.environment import RUN_KEY
    from ctrflow.steps.cancelled_runs import try_terminate_cancelled_runs
    from ctrflow.tracking.parent_run import terminate_active_runs

    terminate_active_runs(os.environ[RUN_KEY], "FAILED", "a step failed; see its log in Kubeflow")
    try_terminate_cancelled_runs()
