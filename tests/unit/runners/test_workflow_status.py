import pytest

from ctrflow.runners.workflow_status import list_task_statuses
from tests.support.workflows import make_node, make_workflow

ITERATION = "for-loop-2(0).iteration-iterations(1:1)(0).iteration-item(0)"


@pytest.mark.parametrize("is_compressed", [False, True])
def test_pods_and_cache_hits_are_named_by_step_and_variant(is_compressed):
    workflow = make_workflow(
        make_node("plan-driver(0)", "Succeeded"),
        make_node("plan(0).executor", "Succeeded", node_type="Retry"),
        make_node("plan.executor", "Succeeded"),
        make_node("mark-cache(0).executor", "Skipped", node_type="Skipped"),
        make_node(f"{ITERATION}.read(0).executor(0)", "Pending", "PodInitializing"),
        make_node(f"{ITERATION}.train(0).executor(2)", "Pending", "Unschedulable: no GPU"),
        make_node("report-driver", "Omitted", node_type="Skipped"),
        is_compressed=is_compressed,
    )
    assert list_task_statuses(workflow, ["fm-s0", "lr-s0"]) == [
        ("plan", 0, "finished in 7 s", None),
        ("mark-cache", 0, "cached", None),
        ("read 1", 0, "running", None),
        ("train lr-s0", 2, "waiting: Unschedulable: no GPU", None),
    ]
