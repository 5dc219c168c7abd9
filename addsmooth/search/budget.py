"""Every rule that depends on the number of rows. Each changes the cost of a fit, not its model."""

from dataclasses import dataclass, fields

import numpy as np

from addsmooth.errors import SmoothError

STAGE_RATIO = 8  # each stage of the search has so many times the rows of the one before
TYPICAL_ROWS = 2000  # from so many, terms learn how their covariates are spread
ROWS_PER_DF = 40  # with more, no row has the leverage to be worth working out
ROWS_PER_GROUP = 3  # a stage with fewer would say nothing of the groups' variance
ROWS_PER_NOISE_COLUMN = 30  # keeps the sample for the noise large enough for a factor's levels
STAND_IN_SHARE = 1 / 32  # of the rows, where that is more than `stand_in_rows`
STAND_IN_PAYS = 6, 2  # times its rows: for least squares, and where every step sums the moments
TRIALS_GET_COSTLY = 0.8, 2.0  # between so many times the rows whose columns are kept


@dataclass(frozen=True)
class Budget:
    """How many rows each step of a default fit looks at, where it does not need them all.

    A larger budget makes a fit slower, and changes it by less than its sampling error.

    Parameters
    ----------
    first_rows : int
        The search warms up on even samples, the first of which has at least so many rows.
    cached_rows : int
        A stage of up to so many rows keeps its columns in memory, and tries every proposal. A
        larger one tries only those that a rough look finds large beside the fit's own error.
    noise_rows : int
        The size of the noise is regressed on so many residuals of the whole fit.
    stand_in_rows : int
        On a much larger table, a sample of this size stands in for Z'WZ during the search.
    partition_rows : int
        So many rows of a Dask table are held in memory.
    test_rows, glance_rows : int
        Tests use so many rows. The summary stops at the second number if that leaves no doubt.
    average_rows, share_rows : int
        Marginal effects average over so many rows, and shares of variance over the second number.
        The remainder is tried on so many too.
    """

    first_rows: int = 2000
    cached_rows: int = 20_000
    noise_rows: int = 20_000
    stand_in_rows: int = 20_000
    partition_rows: int = 200_000
    test_rows: int = 100_000
    glance_rows: int = 2500
    average_rows: int = 20_000
    share_rows: int = 5000

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if not (isinstance(value, int | np.integer) and value >= 100):
                raise SmoothError(f"{field.name} must be a whole number from 100, not {value!r}.")

    def stages(self, rows: int, at_hand: int, groups: int) -> list[int]:
        """Return the sizes of the samples that come before all the rows, the smallest first."""
        sizes, fewest = list[int](), max(self.first_rows, ROWS_PER_GROUP * groups)
        while (rows := rows // STAGE_RATIO) >= fewest:
            sizes.insert(0, min(rows, at_hand))
        return list(dict.fromkeys(sizes))

    def looks(self, rows: int) -> list[int]:
        """Return the sizes of the samples on which the summary tests, until one leaves no doubt."""
        return [self.glance_rows] * (rows > 2 * self.glance_rows) + [self.test_rows]

    def noise_sample(self, columns: int) -> int:
        return max(self.noise_rows, ROWS_PER_NOISE_COLUMN * columns)

    def stand_in(self, rows: int, iterated: bool) -> int:
        """Return the size of the stand-in for so many rows, or 0 where it would not pay."""
        pays = rows > STAND_IN_PAYS[iterated] * self.stand_in_rows
        return pays * max(self.stand_in_rows, int(STAND_IN_SHARE * rows))

    @staticmethod
    def leverage_matters(rows: int, df: float) -> bool:
        return df * ROWS_PER_DF > rows

    @staticmethod
    def background(rows: int, cheap: bool) -> int:
        """Return over how many rows a curve is averaged: fewer where each costs a pass."""
        return int(np.clip(rows // 20, 500, 2000) if cheap else np.clip(150_000 // rows, 50, 300))

    def screening(self, rows: int) -> float:
        """Return how strictly a rough look screens proposals before their trial, from 0 to 1."""
        return float(np.interp(rows / self.cached_rows, TRIALS_GET_COSTLY, [0, 1]))
