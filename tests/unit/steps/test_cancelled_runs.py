import pytest

from ctrflow.steps import cancelled_runs
from ctrflow.tracking.client import open_client
from ctrflow.tracking.parent_run import get_or_create_experiment


@pytest.fixture
def get_statuses(tmp_path, monkeypatch):
    """Create RUNNING runs of this namespace, of another cluster and of a local run."""
    monkeypatch.setenv("CTRFLOW_HOME", str(tmp_path))
    monkeypatch.setattr(cancelled_runs, "SERVICE_ACCOUNT_DIRECTORY", tmp_path)
    (tmp_path / "namespace").write_text("team")
    cluster_tags = []
    for certificate in ("other", "this"):
        (tmp_path / "ca.crt").write_text(certificate)
        cluster_tags.append({"ctrflow.cluster": cancelled_runs.read_cluster_id()})
    other_tags, this_tags = cluster_tags
    tags_by_key = {"active": this_tags, "cancelled": this_tags, "other": other_tags, "local": {}}
    experiment_id = get_or_create_experiment("ads")
    with open_client() as client:
        for key, tags in tags_by_key.items():
            client.create_run(experiment_id, run_name=key, tags=tags | {"ctrflow.run_key": key})
    return lambda: {
        run.info.run_name: run.info.status for run in client.search_runs([experiment_id])
    }


def test_only_runs_whose_workflow_is_known_to_have_ended_are_killed(get_statuses, monkeypatch):
    def deny_access():
        raise PermissionError

    expected = dict.fromkeys(["active", "cancelled", "other", "local"], "RUNNING")
    monkeypatch.setattr(cancelled_runs, "_list_active_run_ids", deny_access)
    cancelled_runs.try_terminate_cancelled_runs()
    assert get_statuses() == expected
    monkeypatch.setattr(cancelled_runs, "_list_active_run_ids", lambda: {"active"})
    cancelled_runs.try_terminate_cancelled_runs()
    assert get_statuses() == expected | {"cancelled": "KILLED"}
