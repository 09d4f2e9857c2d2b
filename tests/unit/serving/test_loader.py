import pytest

from ctrflow.errors import InputError
from ctrflow.serving.loader import load_model


def test_run_without_a_successful_variant_is_rejected(tmp_path):
    (tmp_path / "results.csv").write_text("variant,verdict\nfm-d4-s0,failed\n")
    with pytest.raises(InputError, match=r"results\.csv has no row with verdict=leader"):
        load_model(tmp_path)


def test_unknown_model_type_is_rejected_by_name(tmp_path):
    directory = tmp_path / "data" / "forecaster"
    directory.mkdir(parents=True)
    (directory / "manifest.json").write_text("{}")
    with pytest.raises(InputError, match="does not support the model type 'forecaster'"):
        load_model(tmp_path)
