"""A generated ad log whose users, ads and click rates change from day to day."""

import numpy as np
import pandas as pd

AD_LOG_COLUMNS = {
    "label": "click",
    "numeric": ["price"],
    "categorical": ["user", "ad"],
    "time": "time",
    "group": "user",
}


def generate_days(first_day, day_count, rows_per_day=1000):
    """Day 0 is 2026-03-01. Each day retires 5 of 100 users and 1 of 20 ads, and adds as many."""
    effects = np.random.default_rng(0).normal(size=(2, 1000))
    frames = []
    for day in range(first_day, first_day + day_count):
        rng = np.random.default_rng(day + 1)
        users, ads = (
            rng.integers(100, size=rows_per_day) + 5 * day,
            rng.integers(20, size=rows_per_day) + day,
        )
        prices, seconds = (
            rng.lognormal(size=rows_per_day).round(5),
            rng.integers(86_400, size=rows_per_day),
        )
        logits = effects[0, users] / 2 + effects[1, ads] - np.log(prices) / 2 - 1
        logits += seconds >= 18 * 3600
        times = pd.Timestamp("2026-03-01") + pd.to_timedelta(day * 86_400 + seconds, "s")
        frame = {
            "time": times.strftime("%Y-%m-%d %H:%M:%S"),
            "user": [f"u{user}" for user in users],
            "ad": [f"a{ad}" for ad in ads],
            "price": prices,
            "country": rng.choice(["DE", "NA", "=1+1"], rows_per_day),
            "click": (rng.random(rows_per_day) < 1 / (1 + np.exp(-logits))).astype(int),
        }
        frames.append(pd.DataFrame(frame))
    return pd.concat(frames, ignore_index=True)
