"""The estimators of the papers, as published, with their searches for bandwidths."""
