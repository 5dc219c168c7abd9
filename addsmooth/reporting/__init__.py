"""Summaries, plots and the HTML report, made from a result."""
