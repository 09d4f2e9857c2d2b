"""`ctrflow init`: infer the column roles of a table, and write a recipe template."""
