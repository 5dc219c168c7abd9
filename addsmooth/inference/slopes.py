"""Slopes of the whole fit in each smooth covariate, and their averages."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from addsmooth.estimators.fit import Fit
from addsmooth.estimators.response import Response
from addsmooth.formula.design import Design
from addsmooth.inference.prediction import Rows
from addsmooth.inference.uncertainty import Uncertainty, critical_value, two_sided
from addsmooth.projection.points import Array
from addsmooth.projection.smoother import Stencil


def smooth_arguments(design: Design) -> list[str]:
    return list(
        {name: None for term in design.terms if not term.linear for name in term.covariates}
    )


def stencil(fit: Fit, design: Design, rows: Rows, name: str) -> Stencil:
    """Over the smooth terms that have this argument; for a column, also over the linear terms."""
    parts: Stencil = []
    for term in design.terms:
        if not term.linear and name in term.covariates:
            parts += fit.smoother.stencil(rows.points, term.label, term.covariates.index(name))
    linear = [term.label for term in design.terms_using(name) if term.linear]
    if linear and len(rows.points) and rows.columns[name].dtype.kind in "bif":
        x, step = rows.columns[name].astype(float), 1e-6 * design.columns[name].astype(float).std()
        factor = 1 / ((x + step) - (x - step)).to_numpy()
        for sign in (1, -1):
            moved = design.encode_linear(rows.columns, name, x + sign * step)
            parts.append((sign * factor, moved.only(*linear)))
    return parts


def slopes(fit: Fit, design: Design, rows: Rows) -> dict[str, Array]:
    """Of the linear predictor."""
    return {
        name: np.sum(
            [factor * fit.read(at) for factor, at in stencil(fit, design, rows, name)], axis=0
        )
        for name in smooth_arguments(design)
    }


@dataclass(frozen=True, eq=False, repr=False)
class MarginalEffects:
    """Average slopes of the mean, with the names of statsmodels' marginal effects."""

    names: list[str]
    margeff: Array
    margeff_cov: Array
    df: float

    @classmethod
    def of(
        cls,
        uncertainty: Uncertainty,
        design: Design,
        response: Response,
        rows: Rows,
        weights: Array,
    ) -> MarginalEffects:
        """With a link, the standard errors come from the delta method."""
        fit, shares = uncertainty.fit, weights / weights.sum()
        first, second = response.mean_slopes(fit.read(rows.points) + fit.shift + rows.offset)
        values, gradients = [], []
        for name in smooth_arguments(design):
            parts = stencil(fit, design, rows, name)
            gradient = sum(
                fit.smoother.read_transposed((shares * first * f)[:, None], at) for f, at in parts
            )
            values.append(np.vdot(gradient, fit.coefficients))
            if second.any():
                slope = sum(factor * fit.read(at) for factor, at in parts)
                gradient += fit.smoother.read_transposed(
                    (shares * second * slope)[:, None], rows.points
                )
            gradients.append(gradient)
        covariance = uncertainty.covariance(np.hstack(gradients))
        return cls(smooth_arguments(design), np.array(values), covariance, uncertainty.curve_df)

    @property
    def margeff_se(self) -> Array:
        return np.sqrt(np.maximum(np.diag(self.margeff_cov), 0))

    @property
    def tvalues(self) -> Array:
        return two_sided(self.margeff, self.margeff_se, self.df)[0]

    @property
    def pvalues(self) -> Array:
        return two_sided(self.margeff, self.margeff_se, self.df)[1]

    def conf_int(self, alpha: float = 0.05) -> Array:
        return self.margeff[:, None] + critical_value(alpha, self.df) * np.outer(
            self.margeff_se, [-1, 1]
        )

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        columns = ["dy/dx", "Std. Err.", "z", "Pr(>|z|)", "Conf. Int. Low", "Conf. Int. Hi."]
        values = [self.margeff, self.margeff_se, self.tvalues, self.pvalues, self.conf_int(alpha)]
        return pd.DataFrame(np.column_stack(values), self.names, columns)

    summary = summary_frame

    def __repr__(self) -> str:
        return self.summary_frame().to_string()
