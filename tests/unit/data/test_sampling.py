"""Stratified sampling."""

import tracemalloc

import numpy as np
import pytest

from ctrflow.artifacts.manifest import read_manifest
from ctrflow.data import row_selection
from ctrflow.data.io import csv_reader, partitions
from ctrflow.data.row_selection import StratifiedSelector, select_stratified_rows
from ctrflow.data.schema import LabelCounts
from ctrflow.data.synthetic import generate_click_log
from ctrflow.errors import InputError
from tests.support.steps import run_sample_step


def generate_labels(rng):
    return (rng.random(rng.integers(400, 3000)) < rng.uniform(0.1, 0.9)).astype(np.int8)


def read_rows(directory):
    return partitions.read_columns(directory).to_pandas()


@pytest.mark.parametrize("seed", range(25))
def test_samples_are_exact_and_stratified(seed):
    rng = np.random.default_rng(seed)
    labels = generate_labels(rng)
    row_count = int(rng.integers(20, len(labels) - 20))
    mask = select_stratified_rows(labels, row_count, seed)
    assert mask.sum() == row_count
    assert abs(labels[mask].sum() - row_count * labels.mean()) <= 0.5
    assert (mask == select_stratified_rows(labels, row_count, seed)).all()
    assert (mask != select_stratified_rows(labels, row_count, seed + 1)).any()


def test_rows_have_equal_sampling_probability():
    labels = np.repeat(np.int8([0, 1]), [60, 20])
    frequencies = np.mean(
        [select_stratified_rows(labels, 20, seed) for seed in range(2000)], axis=0
    )
    assert abs(frequencies - 0.25).max() < 0.04


def test_seeded_selection_is_that_of_release_0_3_0():
    labels, rng = generate_labels(np.random.default_rng(0)), np.random.default_rng(7)
    mask, click_count = select_stratified_rows(labels, 100, 7), round(100 * labels.mean())
    for label, count in enumerate((100 - click_count, click_count)):
        expected = np.arange(np.count_nonzero(labels == label)) < count
        rng.shuffle(expected)
        assert np.array_equal(mask[labels == label], expected)


@pytest.mark.parametrize("seed", range(10))
def test_selection_in_blocks_is_exact_and_independent_of_the_batches(monkeypatch, seed):
    monkeypatch.setattr(row_selection, "BLOCK_ROWS", 64)
    rng = np.random.default_rng(seed)
    labels = generate_labels(rng)
    selector = StratifiedSelector(LabelCounts.from_labels(labels), 150, seed)
    batches = np.split(labels, np.sort(rng.integers(len(labels), size=20)))
    mask = np.concatenate([selector.select_rows(batch) for batch in batches])
    assert np.array_equal(mask, select_stratified_rows(labels, 150, seed))
    assert (mask.sum(), labels[mask].sum()) == (150, round(150 * labels.mean()))
    assert not selector.select_rows(labels).any()


def test_selection_memory_does_not_grow_with_the_source(monkeypatch):
    monkeypatch.setattr(row_selection, "BLOCK_ROWS", 1 << 12)
    batch, batch_count = np.tile(np.int8([0, 0, 0, 1]), 500), 1000
    counts = LabelCounts.from_labels(np.tile(batch, batch_count))
    tracemalloc.start()
    selector = StratifiedSelector(counts, 1000, 0)
    selected_count = sum(selector.select_rows(batch).sum() for _ in range(batch_count))
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert selected_count == 1000
    assert peak_bytes < counts.total / 10


def test_sampled_rows_keep_their_source_row_index(log, tmp_path):
    summary = run_sample_step(log, tmp_path / "out", rows=700)
    source, rows = generate_click_log(3000)[0].to_pandas(), read_rows(tmp_path / "out")
    assert rows["row"].is_monotonic_increasing
    assert rows["x:C3"].to_json(orient="values") == source["C3"][rows["row"]].to_json(
        orient="values"
    )
    for counts, labels in ((summary.before, source["label"]), (summary.after, rows["label"])):
        assert (counts.total, counts.clicks) == (len(labels), labels.sum())
        assert (counts.non_clicks, counts.ratio) == ((labels == 0).sum(), labels.mean())
    assert summary.after.total == 700


def test_sample_size_above_the_row_count_selects_all_rows(log, tmp_path):
    run_sample_step(log, tmp_path / "all")
    run_sample_step(log, tmp_path / "more", rows=10**6)
    all_rows, excess_rows = (read_manifest(tmp_path / name) for name in ("all", "more"))
    assert all_rows["fingerprint"] == excess_rows["fingerprint"]
    assert "sample.rows is 1,000,000" in excess_rows["note"]


def test_sample_does_not_depend_on_chunk_sizes(log, tmp_path, monkeypatch):
    run_sample_step(log, tmp_path / "large", rows=1000)
    monkeypatch.setattr(csv_reader, "BLOCK_BYTES", 10_000)
    monkeypatch.setattr(partitions, "PART_ROWS", 128)
    run_sample_step(log, tmp_path / "small", rows=1000)
    assert len(partitions.list_parts(tmp_path / "small")) == 8
    assert read_rows(tmp_path / "small").equals(read_rows(tmp_path / "large"))


@pytest.mark.parametrize("rows", [None, 100])
def test_single_class_is_rejected_without_partial_output(log, tmp_path, rows):
    lines = [line for line in log.read_text().splitlines(keepends=True) if line[0] == "0"]
    (tmp_path / "log").write_text("".join(lines))
    with pytest.raises(InputError, match=r"single class: all .* rows are non-clicks"):
        run_sample_step(tmp_path / "log", tmp_path / "out", rows=rows)
    assert [path.name for path in tmp_path.iterdir()] == ["log"]
