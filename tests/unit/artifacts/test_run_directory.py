import pytest

from ctrflow.artifacts.run_directory import export_run
from ctrflow.errors import InputError


def write_report(directory, variant_name):
    (directory / "predictions").mkdir(parents=True)
    predictions_file = f"predictions/{variant_name}.parquet"
    for name in ("report.html", "results.csv", "manifest.json", predictions_file):
        (directory / name).write_text(f"{name} of {variant_name}")
    return directory


def test_export_replaces_only_the_previous_run(tmp_path):
    run_directory = tmp_path / "run"
    export_run(write_report(tmp_path / "first", "fm-d4-s0"), {}, run_directory)
    (run_directory / "predictions" / "user.parquet").write_text("user content")
    export_run(write_report(tmp_path / "second", "dnn-d4-s0"), {}, run_directory)
    names = {path.name for path in (run_directory / "predictions").iterdir()}
    assert names == {"dnn-d4-s0.parquet", "user.parquet"}
    assert (run_directory / "results.csv").read_text() == "results.csv of dnn-d4-s0"


@pytest.mark.parametrize("has_previous_run", [False, True])
def test_export_never_replaces_a_user_file(tmp_path, has_previous_run):
    report_directory = write_report(tmp_path / "report", "fm-d4-s0")
    run_directory = tmp_path / "run"
    run_directory.mkdir()
    if has_previous_run:
        export_run(report_directory, {}, run_directory)
    (run_directory / "results.csv").write_text("user content")
    with pytest.raises(InputError, match=r"results\.csv was edited, or not written by ctrflow"):
        export_run(report_directory, {}, run_directory)
    assert (run_directory / "results.csv").read_text() == "user content"


def test_export_preserves_a_user_copy_of_a_result(tmp_path):
    run_directory = tmp_path / "run"
    export_run(write_report(tmp_path / "first", "fm-d4-s0"), {}, run_directory)
    copy_path = run_directory / "predictions" / "fm-d4-s0-copy.parquet"
    copy_path.write_bytes((run_directory / "predictions" / "fm-d4-s0.parquet").read_bytes())
    export_run(write_report(tmp_path / "second", "dnn-d4-s0"), {}, run_directory)
    assert copy_path.read_text() == "predictions/fm-d4-s0.parquet of fm-d4-s0"
