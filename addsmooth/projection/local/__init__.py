"""The kernel smoothers behind the published estimators, which solve a problem at every point."""
