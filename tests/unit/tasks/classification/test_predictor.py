"""Equal values get equal scores, from training to `predict`, and shifted fields are reported."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from ctrflow.artifacts.manifest import MANIFEST_FILE, read_summary, write_manifest
from ctrflow.errors import InputError
from ctrflow.serving.batch import predict_file
from ctrflow.serving.loader import load_model
from ctrflow.tasks.classification.evaluation import evaluate_scores
from ctrflow.tasks.classification.preprocessing import Profile
from ctrflow.tasks.classification.training import write_trained_model
from tests.support import steps
from tests.support.paths import STORED
from tests.support.store_clicks import ROWS, encode_files, reformat_rows


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    directory = encode_files(tmp_path_factory.mktemp("values"), [ROWS])
    variant = steps.make_small_variant("lr")
    write_trained_model(directory / "encoded", variant, directory / "weights", directory / "scores")
    card = evaluate_scores(directory / "scores", directory / "encoder", variant).package.card
    output = directory / "model" / "data" / "classifier"
    for name in ("encoder", "weights"):
        ignore = shutil.ignore_patterns(MANIFEST_FILE)
        shutil.copytree(directory / name, output, ignore=ignore, dirs_exist_ok=True)
    write_manifest(output, card)
    return directory / "model"


@pytest.fixture(scope="module")
def model(model_path):
    return load_model(model_path)


def predict_tables(model_path, directory, *tables, **options):
    (directory / "new").mkdir(exist_ok=True)
    for index, table in enumerate(tables):
        table.to_csv(directory / "new" / f"{index}.csv", index=False)
    output = directory / "scores.csv"
    return predict_file(
        str(model_path), str(directory / "new"), None, output, (), "utf-8", **options
    )


def test_reformatted_rows_get_the_same_scores(model):
    expected, reformatted = model.probabilities(ROWS), reformat_rows(ROWS)
    assert model.probabilities(reformatted).tolist() == expected.tolist()
    for index, row in enumerate(reformatted[:5].to_dict("records")):
        assert model.probabilities(row) == pytest.approx([expected[index]])
    swapped = model.probabilities(ROWS.assign(token=ROWS["token"].str.swapcase()))
    assert np.abs(swapped - expected).min() > 0.001


def test_a_list_and_its_text_get_the_same_score_in_one_batch(model):
    row = ROWS.iloc[0].to_dict()
    representations = [
        ["Eco", "New"],
        "Eco|New",
        json.dumps(["Eco", "New"]),
        str(["Eco", "New"]),
        "other",
    ]
    *scores, unseen = model.probabilities([row | {"tags": tags} for tags in representations])
    assert scores == pytest.approx([model.probabilities(row | {"tags": "Eco|New"})[0]] * 4)
    assert unseen != pytest.approx(scores[0])


def test_placeholders_and_truncated_cells_are_counted(model_path, tmp_path):
    rows = ROWS.astype({"price": str})
    rows.loc[[3, 700], "price"], rows.loc[5, "tags"] = ["#N/A", "-"], "Eco|" * 150
    expected = "placeholders read as missing values: price 2{}; "
    expected += "cells truncated to their last values: tags 1"
    directory = encode_files(tmp_path, [rows[:400], rows[400:]], shard_count=2)
    summary = read_summary(directory / "profile", Profile).sample
    assert summary.describe_cell_counts() == expected.format(", area 1")
    assert expected.format("") in predict_tables(model_path, tmp_path, rows)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("city", "Paris", r"city is unknown in 100\.0% .* against 0\.0% .* such as 'Paris'"),
        ("price", "?", r"price is unknown .*100\.0% missing.* such as '\?'"),
        ("tags", "p|q|Eco", r"tags is unknown in 66\.7%"),
        ("store", "9", r"region is unknown .* such as 'Acme/9'"),
    ],
)
def test_predict_rejects_a_file_with_a_mostly_unknown_field(
    model_path, tmp_path, column, value, message
):
    tables = (ROWS, ROWS[:100].assign(**{column: value}), ROWS[:20])
    with pytest.raises(InputError, match=rf"1\.csv: field {message}.*--allow-shift"):
        predict_tables(model_path, tmp_path, *tables)
    assert not (tmp_path / "scores.csv").exists()
    assert "has shifted" in predict_tables(model_path, tmp_path, *tables, allow_shift=True)


def test_predict_reports_only_shifted_fields(model_path, tmp_path):
    assert "shifted" not in predict_tables(model_path, tmp_path, reformat_rows(ROWS))
    rows = ROWS.assign(city=["Paris"] * 160 + [None] * 80 + ["Oslo"] * 560)
    assert predict_tables(model_path, tmp_path, rows).splitlines()[1:] == [
        "Field city has shifted: 20.0% unseen and 10.0% missing, "
        "against 0.0% and 0.0% in validation."
    ]
    assert "Scored 3 rows" in predict_tables(model_path, tmp_path, rows[:3])


def test_python_api_warns_about_a_mostly_unknown_field(model):
    with pytest.warns(UserWarning, match="field city is unknown"):
        assert len(model.predict(ROWS.assign(city="Paris"))) == len(ROWS)


def test_a_format_1_model_without_spelling_rules_compares_categories_as_written():
    stored = STORED / "format-1"
    model, rows = load_model(stored / "models" / "lr-s0"), pd.read_parquet(stored / "rows.parquet")
    lower, unseen = (model.probabilities(rows.assign(country=code)) for code in ("de", "other"))
    assert lower.tolist() == unseen.tolist()
    assert lower.tolist() != model.probabilities(rows.assign(country="DE")).tolist()
