"""Step outputs with their manifests, and the output directory of a run."""
