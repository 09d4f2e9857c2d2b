"""Task-independent records of trained variants, and their comparison."""
