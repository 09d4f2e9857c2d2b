"""Execute a compiled pipeline on this machine or in Docker, or submit it to a cluster."""
