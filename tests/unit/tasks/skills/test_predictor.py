import numpy as np
import pandas as pd
import pytest

import ctrflow
from ctrflow.serving.batch import predict_file
from ctrflow.tracking.export import mlflow, save_model
from tests.support.paths import STORED


@pytest.mark.parametrize("model", ["gbdt", "lr"])
def test_saved_model_reproduces_the_evaluated_scores(pipeline, market_tables, tmp_path, model):
    output, directory = pipeline.train_and_evaluate(model), tmp_path / "model"
    save_model(
        output.package, output.variant_result, pipeline.directory / model / "weights", directory
    )
    assert not list(directory.rglob("pairs"))
    test_rows = output.predictions.to_pandas().query("split == 'test'")
    rows = market_tables["postings"].astype({"posting": str}).query("posting in @test_rows.posting")
    rows = pd.concat([pd.DataFrame([{"posting": "none", "title": "Baker", "text": None}]), rows])
    rows.to_csv(tmp_path / "new.csv", index=False)
    predict_file(directory, str(tmp_path / "new.csv"), None, tmp_path / "out.csv", (), "utf-8")
    for ranked in (
        pd.read_csv(tmp_path / "out.csv", dtype={"posting": str}),
        ctrflow.load_model(directory).predict(rows),
        mlflow.pyfunc.load_model(directory).predict(rows.astype(object).replace({np.nan: None})),
    ):
        assert ranked["posting"].unique().tolist() == rows["posting"].tolist()
        assert ranked.iloc[0, 1:].isna().all()
        by_posting = ranked[1:].groupby("posting")
        assert (ranked["rank"][1:] == by_posting.cumcount() + 1).all()
        assert by_posting["probability"].is_monotonic_decreasing.all()
        merged = test_rows.merge(ranked, on=["posting", "skill"])
        assert merged["probability_y"].to_numpy() == pytest.approx(
            test_rows["probability"].to_numpy(), abs=1e-5
        )
    assert ctrflow.load_model(directory).predict(rows[:1])["skill"].isna().all()


def test_row_with_neither_id_nor_text_gives_no_output():
    model = ctrflow.load_model(STORED / "format-1-others" / "skills")
    rows = pd.DataFrame({"posting": ["-", "7", "-"], "title": [None, None, "Cook"], "text": None})
    assert model.predict(rows)["posting"].tolist() == ["7", "-"]
