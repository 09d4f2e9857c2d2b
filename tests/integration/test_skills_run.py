import ctrflow
from tests.support import commands
from tests.support.report import assert_report_matches_results


def test_skills_run_writes_results_and_report(tmp_path):
    options = ["--set", "data.generated_rows=300", "--models", "gbdt,lr", "--out", "out"]
    process = commands.run_ctrflow(tmp_path, "run", "skills", *options)
    assert (process.returncode, process.stderr) == (0, "")
    results = ctrflow.read_results(tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text()
    assert results["verdict"].to_dict() == {"gbdt-s0": "leader", "lr-s0": "worse"}
    assert f"{results['precision_at_3'].iloc[0]:.4f}" in page
    assert all(
        title in page for title in ("Generated data", "Ablation", "Example postings", "Top skills")
    )
    assert_report_matches_results(tmp_path / "out")
