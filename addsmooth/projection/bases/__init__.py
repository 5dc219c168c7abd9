"""Bases: frozen recipes that turn covariates into columns. A basis holds no rows."""
