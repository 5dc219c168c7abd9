"""Each estimator as a few projections, and the searches that tune them."""
