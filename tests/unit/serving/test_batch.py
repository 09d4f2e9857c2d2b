import shutil
from pathlib import Path

import pandas as pd
import pytest

from ctrflow.errors import InputError
from ctrflow.serving.batch import predict_file
from tests.support.paths import STORED
from tests.support.shop import generate_orders

MODEL = str(STORED / "format-1" / "models" / "lr-s0")
RANKER = str(STORED / "format-1-others" / "ease")


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = generate_orders()
    rows.to_csv("rows.csv", index=False)
    rows[:0].to_csv("empty.csv", index=False)
    rows[:3].to_csv("part_0.csv", index=False)
    rows[3:6].drop(columns="order").to_csv("part_1.csv", index=False)
    Path("bad.csv").write_text(Path("rows.csv").read_text() + "o,x,1,1,DE,1,True,p,1\n")
    Path("old.csv").write_text("probability,prediction\n0.5,1\n")
    Path("shop.yaml").write_text("dims: [4]\n")
    shutil.copytree(MODEL, "modified")
    weights_path = next(Path("modified").rglob("*.safetensors"))
    weights_path.write_bytes(weights_path.read_bytes()[:-4] + b"1234")


@pytest.mark.parametrize(
    ("model", "input_path", "output_path", "message"),
    [
        (MODEL, "rows.csv", "rows.csv", "is an input file"),
        (MODEL, "rows.csv", "shop.yaml", "exists and contains no predictions"),
        (MODEL, "bad.csv", "old.csv", "line 1502, column unit price: 'x'"),
        (MODEL, "empty.csv", "old.csv", "no data rows"),
        (MODEL, "part_*.csv", "old.csv", r"part_1\.csv: its id .* \[\] instead of \['order'\]"),
        (".", "rows.csv", "old.csv", "is not a model directory, a run directory or"),
        ("modified", "rows.csv", "old.csv", "is corrupt"),
        (RANKER, "rows.csv", "old.csv", "ease-s0 does not support .*; use ctrflow recommend"),
    ],
    ids=lambda value: Path(value).name,
)
def test_rejected_prediction_changes_no_file(model, input_path, output_path, message):
    contents, paths = Path(output_path).read_bytes(), set(Path().iterdir())
    with pytest.raises(InputError, match=message):
        predict_file(model, input_path, None, Path(output_path), (), "utf-8")
    assert (Path(output_path).read_bytes(), set(Path().iterdir())) == (contents, paths)


def test_passthrough_column_must_not_have_the_name_of_an_output():
    with pytest.raises(InputError, match="the column probability cannot be kept"):
        predict_file(MODEL, "rows.csv", None, Path("new.csv"), ["Probability"], "utf-8")


def test_earlier_predictions_are_replaced():
    summary = predict_file(MODEL, "part_0.csv", None, Path("old.csv"), (), "utf-8")
    assert summary == "Scored 3 rows with lr-s0: old.csv"
    assert pd.read_csv("old.csv")["order"].tolist() == ["o0", "o1", "o2"]
