"""Load a saved model, and score files with it."""
