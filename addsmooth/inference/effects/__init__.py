"""Effects of covariates: curves, surfaces, slopes and averages, with their errors."""
