import numpy as np
import pandas as pd
import pytest

from ctrflow.artifacts.manifest import read_summary
from ctrflow.config.data import Columns
from ctrflow.data.io import partitions
from ctrflow.data.schema import SPLITS
from ctrflow.tasks.classification.dataset import load_examples
from ctrflow.tasks.classification.models.field_lookup import FieldLookup
from ctrflow.tasks.classification.preprocessing import EncodedSummary, EncoderCard
from ctrflow.tasks.classification.training import write_trained_model
from ctrflow.training.device import CPU
from tests.support.steps import make_small_variant, run_data_steps
from tests.support.store_clicks import ROWS, encode_files, reformat_rows


def test_splits_partition_the_rows_for_any_part_size(log, encoded, tmp_path, monkeypatch):
    monkeypatch.setattr(partitions, "PART_ROWS", 700)
    actual = run_data_steps(log, tmp_path) / "encoded"
    tables = [pd.read_parquet(actual / split) for split in SPLITS]
    assert sorted(pd.concat(tables)["row"]) == list(range(3000))
    for split, table in zip(SPLITS, tables, strict=True):
        assert table.equals(pd.read_parquet(encoded / split))


def replace_features(log, rows, path):
    """Write a copy of `log` in which `rows` keep their labels and have new feature values."""
    lines = log.read_text().splitlines()
    for row in rows:
        lines[row] = "\t".join([lines[row][0], *[str(10**6 + row)] * 13, *[f"new{row % 3}"] * 26])
    path.write_text("\n".join(lines))
    return path


def test_held_out_rows_do_not_affect_the_encoder(log, encoded, tmp_path):
    held_out = [
        row for split in SPLITS[1:] for row in partitions.read_array(encoded / split, "row")
    ]
    changed = (
        run_data_steps(replace_features(log, held_out, tmp_path / "log"), tmp_path) / "encoded"
    )
    assert read_summary(changed, EncodedSummary) == read_summary(encoded, EncodedSummary)
    for name in ("../encoder/vocabularies.parquet", "train/part-00000.parquet"):
        assert (changed / name).read_bytes() == (encoded / name).read_bytes()
    assert not pd.read_parquet(changed / "val").equals(pd.read_parquet(encoded / "val"))


@pytest.mark.parametrize("model", ["deepfm", "lr", "gbdt"])
def test_test_rows_do_not_affect_training(log, encoded, tmp_path, model):
    rows = partitions.read_array(encoded / "test", "row")
    changed = run_data_steps(replace_features(log, rows, tmp_path / "log"), tmp_path) / "encoded"
    weights, scores = [], []
    for name, data in (("before", encoded), ("after", changed)):
        directory = tmp_path / name
        variant = make_small_variant(model, explain=100, max_epochs=2)
        trained = write_trained_model(data, variant, directory / "model", directory / "scores")
        weights.append(
            ((directory / "model" / "weights.safetensors").read_bytes(), trained.explanation)
        )
        scores.append(
            pd.read_parquet(directory / "scores" / "predictions.parquet").set_index("split")
        )
    assert weights[0] == weights[1]
    assert scores[0].loc["val"].equals(scores[1].loc["val"])
    assert not scores[0].loc["test"].equals(scores[1].loc["test"])


@pytest.mark.parametrize("settings", [{}, {"hash_buckets": 1000}])
def test_sharded_rows_in_mixed_formats_encode_like_clean_rows(tmp_path, settings):
    clean = encode_files(tmp_path / "clean", [ROWS], **settings)
    mixed = encode_files(tmp_path / "mixed", [reformat_rows(ROWS[:500]), ROWS[500:]], 2, **settings)
    for split in ("train", "test"):
        actual, expected = (
            partitions.read_columns(path / "encoded" / split) for path in (mixed, clean)
        )
        np.testing.assert_equal(actual.to_pydict(), expected.to_pydict())
    fields = read_summary(mixed / "encoder", EncoderCard).fields
    assert [field.kept_values for field in fields.categorical_and_multi_valued] == [
        3,
        3,
        2,
        2,
        2,
        3,
    ]


@pytest.mark.parametrize(("min_count", "rare_count"), [("auto", 60), (2, 0)])
def test_rare_values_get_codes_but_share_one_embedding(tmp_path, min_count, rare_count):
    sites = [f"site {index}" if index % 2 else "frequent" for index in range(200)]
    frame = pd.DataFrame({"label": np.arange(200) // 2 % 2, "site": sites})
    frame.to_csv(tmp_path / "log.csv", index=False)
    columns = Columns(categorical=["site"])
    run_data_steps(tmp_path / "log.csv", tmp_path, columns, by="time", min_count=min_count)
    fields = read_summary(tmp_path / "encoded", EncodedSummary).fields
    assert (fields.categorical[0].kept_values, fields.categorical[0].rare_values) == (1, rare_count)
    features = load_examples(tmp_path / "encoded", "train", CPU).features
    assert len(features[1].unique()) == 1 + max(rare_count, 1)
    assert FieldLookup(fields, is_linear=False)(*features).ids.flatten().tolist() == [2, 1] * 60
