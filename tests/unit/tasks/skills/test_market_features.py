import math

import numpy as np
import pytest
from scipy.sparse import csr_array

from ctrflow.tasks.skills.market_features import Demand, Supply


def test_supply_features_match_their_formulas():
    # 40 and 60 members in two cohorts. Of these, 30 and 10 have skill 0, and 0 and 15 skill 1.
    supply = Supply(csr_array([[30, 10, 0], [0, 15, 0], [0, 0, 0]]), np.array([40, 60, 0]))
    fractions, pmi, entropy = supply.compute_features(
        np.array([0, 0, 1, 1, 2]), np.array([0, 1, 0, -1, 0])
    )
    assert fractions.tolist() == [0.4, 0.4, 0.15, 0.15, 0]
    expected = [math.log(31 / 17), math.log(11 / 25), math.log(1 / 7), math.nan, 0]
    assert pmi == pytest.approx(expected, nan_ok=True)
    two_cohort_entropy = -0.75 * math.log(0.75) - 0.25 * math.log(0.25)
    assert entropy == pytest.approx(
        [two_cohort_entropy, two_cohort_entropy, 0, 0, math.nan], nan_ok=True
    )


def test_demand_features_match_their_formulas_with_leave_one_out():
    demand = Demand(10, np.array([8, 5]), np.array([[6, 4], [0, 5]]))
    is_in_column = np.array([[1, 1], [0, 1], [1, 0]], bool)
    is_training = np.array([False, False, True])
    fractions, pmi = demand.compute_features(np.array([0, 0, 0]), is_in_column, is_training)
    assert fractions == pytest.approx([0.8, 0.8, 7 / 9])
    assert pmi == pytest.approx([math.log(7 / 5), math.log(5 / 7), math.log(6 / (9 * 5 / 14 + 1))])
