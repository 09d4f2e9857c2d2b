"""Labels that are defined by `columns.positive` or `columns.threshold`."""

import pytest

from ctrflow.errors import InputError
from tests.support.shop import generate_orders, read_orders

ORDERS = generate_orders(300)


def test_labels_are_parsed_by_positive_value_or_threshold(tmp_path):
    names = ORDERS["clicked"].map({0: "stayed", 1: "Bought"})
    ORDERS.assign(clicked=names, stars=ORDERS.index % 5 + 1).to_csv(tmp_path / "f.csv", index=False)
    labels = read_orders(tmp_path / "f.csv", positive="bought")["label"]
    assert labels.to_pylist() == ORDERS["clicked"].tolist()
    stars = read_orders(tmp_path / "f.csv", label="stars", threshold=3)["label"]
    assert stars[:5].to_pylist() == [0, 0, None, 1, 1]
    with pytest.raises(InputError, match=r"third label value: columns\.positive is 'bougth'"):
        read_orders(tmp_path / "f.csv", positive="bougth")
