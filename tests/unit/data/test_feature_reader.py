"""Joining the features of side tables."""

import pytest

from ctrflow.config.data import Columns
from ctrflow.data.feature_reader import FeatureReader
from ctrflow.data.io.memory_reader import read_in_memory
from ctrflow.errors import InputError
from tests.support.shop import generate_orders, read_orders
from tests.support.tables import read_table, write_files

JOIN = {"key": ["shop", "sku"], "table_key": ["store", "id"], "columns": ["colour"]}
PRODUCTS = "id,store,colour\n1,a,red\n1,b,blue\n11,a,green\n"


def test_side_table_is_joined_by_key(tmp_path):
    orders = generate_orders(300).astype({"customer": float})
    orders.drop(columns=["tags", "<script>"]).to_csv(tmp_path / "orders.csv", index=False)
    (tmp_path / "people.csv").write_text("Customer;tags;<script>\n17850;a|b;1,5\n17851;;2\n")
    joins = [{"file": "people.csv", "key": "customer", "columns": ["tags", "<script>"]}]
    for path in (tmp_path / "orders.csv", tmp_path):
        rows = read_orders(path, joins=joins).to_pylist()
        joined_by_customer = {row["x:customer"]: (row["x:tags"], row["x:<script>"]) for row in rows}
        assert (joined_by_customer.pop("17850"), joined_by_customer.pop("17851")) == (
            (["a", "b"], 1.5),
            ([], 2),
        )
        assert set(joined_by_customer.values()) == {(None, None)}
    (tmp_path / "people.csv").write_text("customer,tags,<script>\n1,a,1\n1.0,b,2\n")
    with pytest.raises(InputError, match="the key '1' is not unique: it occurs in 2 rows"):
        read_orders(tmp_path, joins=joins)


@pytest.mark.parametrize(
    "file", ["products.csv", "meta/products.csv", "../other/products.csv", "{}/other/products.csv"]
)
def test_join_by_composite_key_with_other_names_from_a_path(tmp_path, file):
    file = file.format(tmp_path)
    log = "label,shop,sku\n1,b,1\n0,a,1\n0,a1,1\n1,,1\n"
    write_files(
        tmp_path, {"logs/day=1/products.csv.1": log, str(tmp_path / "logs" / file): PRODUCTS}
    )
    table = read_table(tmp_path / "logs", categorical=["colour"], joins=[JOIN | {"file": file}])
    assert table["colour"] == ["blue", "red", None, None]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"table_key": None}, r"products.csv: .* no column shop \(it has id, .* set table_key"),
        ({"key": ["shop", "item"]}, "log.csv: .* no column item .* key of the join of products"),
        ({"key": "sku", "table_key": "id"}, "column id: the key '1' is not unique"),
        ({"file": "absent.csv"}, "absent.csv: no such file"),
    ],
)
def test_join_errors_name_their_cause(tmp_path, changes, message):
    write_files(tmp_path, {"log.csv": "label,shop,sku\n1,b,1\n", "products.csv": PRODUCTS})
    joins = [JOIN | {"file": "products.csv"} | changes]
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "log.csv", categorical=["colour"], joins=joins)


def test_column_of_a_scored_row_overrides_the_joined_column(tmp_path):
    (tmp_path / "products.csv").write_text(PRODUCTS)
    columns = Columns(categorical=["colour"], joins=[JOIN | {"file": "products.csv"}])
    reader = FeatureReader.from_side_table_files(columns, [tmp_path / "products.csv"], "utf-8")
    for extra_columns, expected in [({}, "blue"), ({"colour": "pink"}, "pink")]:
        row = {"shop": "b", "sku": 1} | extra_columns
        (batch,) = read_in_memory(row, reader.select_columns(labelled=False))
        assert reader.read_features(batch)["x:colour"].to_pylist() == [expected]
