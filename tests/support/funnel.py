"""A generated log of impressions, clicks and conversions, with known probabilities."""

import numpy as np
import pandas as pd
from scipy.special import expit

AD_COUNT, SEGMENT_COUNT = 300, 40
FUNNEL_COLUMNS = {
    "label": "click",
    "numeric": ["price", "position"],
    "categorical": ["ad", "segment"],
    "auxiliary_labels": ["conversion"],
}


def generate_funnel(row_count, seed=0):
    """`conversion_rate` is the true probability of a conversion, given a click.

    An ad's and a segment's effects on the two events are correlated, but not equal.
    """
    effect_rng, rng = np.random.default_rng(0), np.random.default_rng(seed + 1)
    ad_effects, segment_effects = (
        effect_rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], count)
        for count in (AD_COUNT, SEGMENT_COUNT)
    )
    ads, segments = (rng.integers(count, size=row_count) for count in (AD_COUNT, SEGMENT_COUNT))
    prices, positions = rng.normal(size=(2, row_count))
    effects = 0.8 * (ad_effects[ads] + segment_effects[segments])
    click_rates = expit(effects[:, 0] - positions - 3)
    conversion_rates = expit(effects[:, 1] - 0.7 * prices - 2)
    clicks = rng.random(row_count) < click_rates
    return pd.DataFrame(
        {
            "click": clicks.astype(int),
            "conversion": (clicks & (rng.random(row_count) < conversion_rates)).astype(int),
            "price": prices.round(3),
            "position": positions.round(3),
            "ad": [f"a{ad}" for ad in ads],
            "segment": [f"s{segment}" for segment in segments],
            "conversion_rate": conversion_rates,
        }
    )


def add_histories(rows, seed=0, separator="|"):
    """Add `viewed_ads`. The row's own ad is among the last values of most clicked rows."""
    rng, histories = np.random.default_rng(seed), []
    for ad, click in zip(rows["ad"], rows["click"], strict=True):
        values = [f"a{value}" for value in rng.integers(AD_COUNT, size=rng.integers(8))]
        histories.append(separator.join([*values, ad] if rng.random() < 0.7 * click else values))
    return rows.assign(viewed_ads=histories)
