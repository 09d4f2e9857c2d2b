import pandas as pd
import pytest

from ctrflow.tasks.classification.distributed_training import launch_training
from tests.support.funnel import FUNNEL_COLUMNS, add_histories, generate_funnel
from tests.support.steps import encode_frame, make_small_variant


@pytest.mark.slow
@pytest.mark.parametrize("model", ["xdeepfm", "din"])
def test_two_processes_agree_with_one(encoded, tmp_path, model):
    if model == "din":
        rows = add_histories(generate_funnel(3000)).rename(columns={"click": "label"})
        columns = FUNNEL_COLUMNS | {"label": "label", "sequences": {"viewed_ads": "ad"}}
        encoded = encode_frame(rows, tmp_path, **columns)
    logits, records = [], []
    for count in (1, 2):
        # The last batch of an epoch has one row, and the others an odd number.
        train = {"max_epochs": 2, "batch_size": 257, "precision": "float32", "processes": count}
        variant, out = (
            make_small_variant(model, network={"dropout": 0}, **train),
            tmp_path / str(count),
        )
        records.append([])
        launch_training(encoded, variant, out / "weights", out / "scores", records[-1].append)
        logits.append(pd.read_parquet(out / "scores" / "predictions.parquet")["logit"].to_numpy())
    assert logits[1] == pytest.approx(logits[0], abs=1e-4)
    single_process, distributed = ([record.train_loss for record in record] for record in records)
    assert len(single_process) > 1
    assert distributed == pytest.approx(single_process, abs=1e-5)
