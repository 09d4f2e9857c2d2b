"""Contract tests that every model passes, for use in a plugin's test suite. Requires pytest."""

import pytest

pytest.register_assert_rewrite(
    f"{__name__}.classifier_contract",
    f"{__name__}.recommender_contract",
    f"{__name__}.spec_contract",
)

from ctrflow.testing.classifier_contract import ClassifierContract  # noqa: E402
from ctrflow.testing.recommender_contract import RankerContract, RaterContract  # noqa: E402
from ctrflow.testing.spec_contract import ModelSpecContract  # noqa: E402

__all__ = ["ClassifierContract", "ModelSpecContract", "RankerContract", "RaterContract"]
