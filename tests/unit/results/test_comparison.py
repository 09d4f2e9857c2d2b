import pandas as pd
import pytest

from ctrflow.errors import TrainingError
from ctrflow.results.leaderboard import MISSING_OUTPUT_ERROR
from tests.support.results import compare_results, make_key, make_result


def test_failed_variants_come_last_in_the_csv_and_fail_the_run(tmp_path):
    results = [make_result("a"), make_result("b", val_rmse=1.1, rmse=1.25, l2=3)]
    comparison = compare_results(results, tmp_path, missing_variants=[make_key("c")])
    comparison.write_csv(tmp_path / "results.csv")

    table = pd.read_csv(tmp_path / "results.csv")
    assert list(table.columns[:4]) == ["variant", "model", "seed", "l2"]
    assert table["variant"].tolist() == ["a-s0", "b-l2=3-s0", "c-s0"]
    assert table.loc[1, ["rmse_gap", "verdict", "constant_gap"]].tolist() == [0.25, "worse", -0.75]
    assert table.loc[2].dropna().to_dict() == {
        "variant": "c-s0",
        "model": "c",
        "seed": 0,
        "error": MISSING_OUTPUT_ERROR,
    }
    with pytest.raises(TrainingError, match=r"^1 of 3 variants failed: c-s0$"):
        comparison.require_success()
