"""The report section and figures of recommenders."""
