"""Job2Skills: rank the skills of job postings with the classification task's models."""
