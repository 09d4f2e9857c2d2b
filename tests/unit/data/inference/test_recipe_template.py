import numpy as np
import pandas as pd
import pytest

from ctrflow.config.data import CRITEO
from ctrflow.data.inference import preview
from ctrflow.data.inference.recipe_template import write_recipe_template
from ctrflow.errors import InputError
from ctrflow.tasks.recipe_loader import load_recipe
from tests.support import steps
from tests.support.shop import generate_orders


def infer_columns(path, label="clicked", threshold=None, positive=None):
    recipe_path = path.parent / "recipes" / f"{path.name}.yaml"
    message = write_recipe_template(
        str(path), label, recipe_path, threshold, None, "utf-8", positive
    )
    recipe = load_recipe(str(recipe_path))
    steps.run_sample_step(recipe.data.path, path.with_name(f"{path.name}.sample"), recipe.columns)
    return recipe.columns, message


@pytest.fixture
def rows():
    rows, rng = generate_orders(), np.random.default_rng(1)
    codes = rng.permutation(100)[:30]
    return rows.assign(
        row_id=rng.permutation(len(rows)),
        views=rng.poisson(rng.lognormal(2, 1, len(rows))),
        c17=rng.choice(codes, len(rows), p=rng.dirichlet([0.4] * 30)),
        created=pd.Timestamp("2026-01-01") + pd.to_timedelta(rows.index, "h"),
        sample_weight=rng.uniform(0.5, 2, len(rows)),
        constant="x",
        review=[f"this is review number {number}" for number in rows.index],
        revenue=rng.uniform(1, 9, len(rows)) * rows["clicked"],
        clicked_on=np.where(rows["clicked"], rng.choice(["app", "web"], len(rows)), None),
    )


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet", "rows.jsonl"])
def test_each_column_role_is_inferred(rows, tmp_path, name):
    if name.endswith("jsonl"):
        rows.to_json(tmp_path / name, orient="records", lines=True, date_format="iso")
    else:
        getattr(rows, f"to_{name[5:]}")(tmp_path / name, index=False)
    columns, message = infer_columns(tmp_path / name, "Clicked")
    assert columns.numeric == ("unit price", "<script>", "views")
    assert columns.categorical[:5] == ("customer", "country", "sku", "member", "c17")
    assert columns.categorical[5:] == ("created.hour", "created.weekday")
    assert (columns.multi_valued, columns.ids) == (("tags",), ("order", "row_id"))
    assert (columns.time, columns.weight) == ("created", "sample_weight")
    assert columns.ignored == ("constant", "review", "revenue", "clicked_on")
    assert "Excluded revenue: it is set only on positive rows" in message


def test_customer_column_is_the_group(rows, tmp_path):
    rows.assign(customer=rows.index // 3).to_csv(tmp_path / "rows.csv")
    columns, _ = infer_columns(tmp_path / "rows.csv")
    assert (columns.group, columns.ids[0]) == ("customer", "column_1")


def test_yaml_syntax_in_names_and_values_is_escaped(tmp_path):
    names = ["a: b", "#c", "no", "2026", "[d]", "e'f\"g", "한국어", "- h"]
    rows = pd.DataFrame({name: ["x\x85models: []", "y # z"] * 50 for name in names})
    rows.assign(clicked=np.arange(100) // 2 % 2).to_csv(tmp_path / "rows.csv", index=False)
    assert infer_columns(tmp_path / "rows.csv")[0].categorical == tuple(names)


def test_headerless_files_get_default_column_names(log, tmp_path):
    (tmp_path / "criteo.txt").write_text(log.read_text())
    assert infer_columns(tmp_path / "criteo.txt", "1")[0].order == CRITEO.order
    generate_orders().to_csv(tmp_path / "rows.csv", index=False, header=False)
    columns, _ = infer_columns(tmp_path / "rows.csv", "9")
    assert (columns.label, columns.ids, columns.numeric[0]) == (
        "column_9",
        ("column_1",),
        "column_2",
    )


def test_preview_of_a_file_sorted_by_label_has_both_classes(tmp_path, monkeypatch):
    monkeypatch.setattr(preview, "MAX_PREVIEW_CELLS", 1000)
    monkeypatch.setattr("ctrflow.data.io.csv_reader.BLOCK_BYTES", 8000)
    generate_orders().sort_values("clicked").to_csv(tmp_path / "rows.csv", index=False)
    assert "sku" in infer_columns(tmp_path / "rows.csv")[0].categorical


def test_positive_and_threshold_options_are_written(tmp_path):
    rows = generate_orders().assign(stars=np.arange(1500) % 5 + 1)
    rows.assign(clicked=rows["clicked"].map({0: "stayed", 1: "Left"})).to_csv(tmp_path / "a.csv")
    assert infer_columns(tmp_path / "a.csv", positive="left")[0].positive == "Left"
    rows.to_csv(tmp_path / "b.csv")
    with pytest.raises(InputError, match=r"stars has 5 distinct values .* pass --threshold"):
        infer_columns(tmp_path / "b.csv", "stars")
    assert infer_columns(tmp_path / "b.csv", "stars", threshold=3)[0].threshold == 3


def test_unknown_label_and_existing_output_are_rejected(tmp_path):
    generate_orders().to_csv(tmp_path / "rows.csv", index=False)
    with pytest.raises(InputError, match="no header has the column clickd"):
        infer_columns(tmp_path / "rows.csv", "clickd")
    infer_columns(tmp_path / "rows.csv")
    with pytest.raises(InputError, match="exists; choose another --out"):
        infer_columns(tmp_path / "rows.csv")
