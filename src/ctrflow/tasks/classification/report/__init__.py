"""The report section and figures of click models."""
