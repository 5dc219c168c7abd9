"""How much work the package accepts. Past a limit it refuses at once and names a way out."""

from dataclasses import dataclass

from addsmooth.errors import LimitError


@dataclass(frozen=True)
class Limit:
    most: int
    what: str
    instead: str

    def check(self, needed: float, where: str) -> None:
        if needed > self.most:
            raise LimitError(
                f"{where} needs {needed:,.0f} {self.what}; the limit is {self.most:,}. "
                f"{self.instead}."
            )


_DEFAULT = "Use the default fit of lla() or s(), whose cost is linear in the rows"

COVARIATES = Limit(50, "covariates in one term", "Use the default fit of lla(), which takes 500")
SHRUNK_COVARIATES = Limit(500, "covariates in one term", "Drop some columns")
TERMS = Limit(200_000, "products of terms", "Write fewer interactions, or use lla()")
COMPONENTS = Limit(200, "smooth curves", "Merge levels of `by`, or make some terms linear")
LEVELS = Limit(2_000, "factor levels", "Merge rare levels, or use it alone, in re() or in s()")
LINEAR_COLUMNS = Limit(4_000, "linear columns", "Merge rare levels, or drop an interaction")
LINEAR_CELLS = Limit(250_000_000, "cells (rows x linear columns)", "Merge rare levels")
NODES = Limit(1_000, "nodes on one axis", "Give a larger bandwidth, or let it be selected")
WINDOWS = Limit(20_000, "windows", "Give a larger `window`, or np.inf on some axes")
OVERLAP = Limit(729, "windows over each row", "Give `window` np.inf on all but six axes")
WINDOW_SYSTEMS = Limit(100_000_000, "cells in its windows", "Give a larger `window` or `local_h`")
GRID_CELLS = Limit(20_000, "grid cells", "Use lla(), which has no grid, or a larger `h`")
GRID_WORK = Limit(150_000_000, "grid cells x rows", _DEFAULT)
TEXTBOOK_ROWS = Limit(100_000, "rows for a textbook estimator", _DEFAULT)
BOX_BANDWIDTHS = Limit(60, "bandwidths across a box", "Widen `local_h`, or narrow `window`")
BOX_ROWS = Limit(20_000, "rows for an estimator that solves a system at every row", _DEFAULT)
GROUPS = Limit(1_000_000, "groups", "Merge groups")
COVARIANCES = Limit(6_000, "rows in one covariance matrix", "Use standard errors, or fewer points")
DRAWS = Limit(1_000_000_000, "values (rows x draws)", "Ask for fewer draws, or fewer rows")
LAGS = Limit(100_000_000, "values (rows x lags)", "Give fewer lags, or clusters of time")
CROSSED = Limit(10_000, "group effects beside its largest factor's", "Drop a grouping, or a slope")
INNER_LEVELS = Limit(60, "levels in a factor inside a smooth term", "Use lla() without options")
SHRUNK_LEVELS = Limit(10_000, "levels in a factor inside lla()", "Use re(g), which takes more")
