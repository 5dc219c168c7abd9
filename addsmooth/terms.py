"""A formula's terms as plain data: what `formula` produces and the estimators consume."""

from dataclasses import dataclass

INTERCEPT = "Intercept"

# The options of each smooth term.
OPTIONS = {
    "s": ("h", "degree", "by", "kernel", "bounds"),
    "lla": ("h", "window", "local_h", "penalty", "kernel"),
    "nwa": ("h", "window", "local_h", "penalty", "kernel"),
    "ladd": ("window", "local_h", "kernel"),
    "ll": ("h", "kernel"),
    "nw": ("h", "kernel"),
    "gpe": ("h", "penalty", "kernel"),
    "si": ("h", "kernel"),
}
WINDOWED = ("lla", "nwa", "ladd")


@dataclass(frozen=True)
class Term:
    """One term. Its data is an array with a column for each of `covariates`, then one for `by`.

    A linear term's covariates are its design columns. Widths hold one value per covariate, or are
    None where they are to be selected. A factor `by` has `levels`, and a column of their codes.
    """

    label: str
    kind: str
    covariates: tuple[str, ...]
    h: tuple[float, ...] | None = None
    window: tuple[float, ...] | None = None
    local_h: tuple[float, ...] | None = None
    penalty: float | None = None
    kernel: str | None = None
    degree: int = 1
    bounds: tuple[float, float] | None = None
    by: str | None = None
    levels: tuple[str, ...] | None = None

    @property
    def linear(self) -> bool:
        return self.kind == "linear"

    @property
    def multivariate(self) -> bool:
        return self.kind not in ("linear", "s")
