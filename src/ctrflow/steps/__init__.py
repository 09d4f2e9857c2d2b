"""The task-independent bodies of the pipeline's steps."""
