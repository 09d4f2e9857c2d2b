"""Detection of files that contain the same rows."""

import pytest

from ctrflow.config.data import Columns, DataConfig
from ctrflow.data.sampling import fingerprint_click_log
from ctrflow.errors import InputError
from tests.support.tables import SITE_LOG, read_table

COPIES = {
    "log (1).csv": lambda path: SITE_LOG.to_csv(path, index=False),
    "log.csv.gz": lambda path: SITE_LOG.to_csv(path, index=False),
    "log.tsv": lambda path: SITE_LOG.to_csv(path, sep="\t", lineterminator="\r\n"),
    "log.parquet": SITE_LOG.to_parquet,
    "log.xlsx": lambda path: SITE_LOG.to_excel(path, index=False),
    "log.jsonl": lambda path: SITE_LOG.to_json(
        path, orient="records", lines=True, date_format="iso"
    ),
}


@pytest.mark.parametrize("name", COPIES)
def test_file_and_its_copy_are_rejected_with_both_names(tmp_path, name):
    SITE_LOG.to_csv(tmp_path / "a.csv", index=False)
    COPIES[name](tmp_path / name)
    with pytest.raises(InputError, match="have the same rows") as error_info:
        fingerprint_click_log(
            DataConfig(path=str(tmp_path)), Columns(numeric=["price"], time="day")
        )
    assert f"{tmp_path / 'a.csv'} and {tmp_path / name}" in str(error_info.value)
    with pytest.raises(InputError, match="have the same rows"):
        read_table(tmp_path, categorical=["site"])


def test_files_that_differ_only_in_a_late_unused_cell_are_read(tmp_path):
    SITE_LOG.to_csv(tmp_path / "a.csv", index=False)
    SITE_LOG.assign(price=[*SITE_LOG["price"][:-1], 0]).to_csv(tmp_path / "b.csv", index=False)
    assert len(read_table(tmp_path, categorical=["site"])["site"]) == 80


@pytest.mark.parametrize(
    "frames",
    [
        (SITE_LOG[["site", "label"]][:2],) * 2,
        (SITE_LOG[["site", "label"]], SITE_LOG[["site", "label"]][::-1]),
        (SITE_LOG, SITE_LOG.assign(label=1 - SITE_LOG["label"])),
    ],
    ids=["few rows", "few distinct rows", "other labels"],
)
def test_files_that_can_match_by_chance_are_read(tmp_path, frames):
    for index, frame in enumerate(frames):
        frame.to_csv(tmp_path / f"part-{index}.csv", index=False)
    assert len(read_table(tmp_path, categorical=["site"])["site"]) == 2 * len(frames[0])


def test_reordered_copy_is_rejected(tmp_path):
    SITE_LOG.to_csv(tmp_path / "a.csv", index=False)
    SITE_LOG.sample(frac=1, random_state=0).to_parquet(tmp_path / "b.parquet")
    with pytest.raises(InputError, match=r"a.csv and .*b.parquet have the same rows"):
        read_table(tmp_path, categorical=["site"])
