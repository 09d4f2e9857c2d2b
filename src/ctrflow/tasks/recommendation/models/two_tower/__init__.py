"""Two-tower retrieval models: one on ids and content, and one on content alone."""
