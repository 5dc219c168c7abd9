"""The kinds of term. Each gives its own parts to the default fit, and proposes more."""

# The terms that a formula can call, and the options of each.
OPTIONS = {
    "s": ("h", "degree", "by", "kernel", "bounds", "period", "max_df"),
    "lla": ("h", "window", "local_h", "penalty", "kernel", "by", "period"),
    "nwa": ("h", "window", "local_h", "penalty", "kernel"),
    "ladd": ("window", "local_h", "kernel", "by", "period"),
    "ll": ("h", "kernel"),
    "nw": ("h", "kernel"),
    "gpe": ("h", "penalty", "kernel"),
    "si": ("h", "kernel"),
    "re": (),
}
WINDOWED = ("lla", "nwa", "ladd")
