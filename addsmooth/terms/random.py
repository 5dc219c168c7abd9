"""Random effects: an intercept for each group, perhaps with a correlated slope or with a curve."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from addsmooth.projection.bases.basis import Basis, Constant, Linear
from addsmooth.projection.bases.directions import Bends
from addsmooth.projection.bases.groups import Groups
from addsmooth.projection.bases.products import Product
from addsmooth.terms.axes import default_axis
from addsmooth.terms.parts import Finding, Parameter, Part, Prior
from addsmooth.terms.priors import spectrum
from addsmooth.terms.term import Site, Term

GROUP_CELLS = 7  # of each group's curve: groups have few rows, and the shared curve has the detail


@dataclass(frozen=True, eq=False)
class RandomTerm(Term):
    """Its covariates are the grouping factor, and perhaps x. With `curved`, x has a curve.

    The variances have flat priors, so that a linear model's are lme4's.
    """

    curved: bool = False

    random = True
    coded = True

    def parts(self, site: Site) -> list[Part]:
        label, level = self.label, Parameter((self.label, "intercept"), 0.0)
        local: tuple[Basis, ...] = (Constant(label),)
        prior = Prior((level,), np.zeros((1, 1)))
        if len(self.covariates) > 1:
            x = site.sample.points.terms[label][:, 1:2]
            if self.curved:
                axis = default_axis(x[:, 0], site.typical.points.terms[label][:, 1])
                bends = Bends.on(label, 1, axis, GROUP_CELLS)
                local += (Product(label, (bends,), np.arange(bends.size)[:, None]),)
                curve = spectrum(label, [label], np.r_[0, bends.frequencies][:, None], 0.0)
                which = np.r_[0, np.ones(bends.size, int)]
                prior = Prior(
                    (level, *curve.levels), curve.frequencies, curve.decay, curve.reaches, which
                )
            else:
                local += (Linear.of(label, x, site.sample.weights, first=1),)
                slope, tilt = Parameter((label, "slope"), -1.0), Parameter((label, "tilt"), 0.0)
                prior = Prior((level, slope), np.zeros((2, 1)), level_of=np.arange(2), tilt=tilt)
        return [Part(label, Groups(label, len(self.groups), local), "random", prior=prior)]

    @property
    def groups(self) -> tuple[str, ...]:
        return self.factors[0] or ()

    def in_data_units(self, basis: Groups) -> np.ndarray:
        """The matrix that takes a group's coefficients to its intercept at x = 0, and its slope."""
        if len(basis.local) == 1 or not isinstance(line := basis.local[1], Linear):
            return np.eye(basis.order)[:1]
        return np.array([[1, -line.centre[0] / line.scale[0]], [0, 1 / line.scale[0]]])

    @property
    def effect_names(self) -> list[str]:
        return ["Intercept", *self.covariates[1:][: not self.curved]]

    def root(self, basis: Groups, finding: Finding, scale: float) -> np.ndarray:
        """Of the covariance of one group's coefficients."""
        mixing = np.eye(basis.order)
        mixing[1:2, 0] = finding.tilt
        return mixing * np.sqrt(scale * finding.variances)

    def components(
        self, basis: Groups, finding: Finding, scale: float
    ) -> dict[str, dict[str, float]]:
        """Each random part's sd, and a slope's correlation with the intercept."""
        root = self.in_data_units(basis) @ self.root(basis, finding, scale)
        covariance = root @ root.T
        sds = np.sqrt(np.diag(covariance))
        rows = {name: {"sd": float(sd)} for name, sd in zip(self.effect_names, sds, strict=True)}
        if len(sds) == 2:
            rows[self.covariates[1]]["correlation"] = covariance[0, 1] / max(sds.prod(), 1e-300)
        if self.curved:
            rows[f"s({self.covariates[1]})"] = {"sd": np.sqrt(scale * finding.variances[1:].sum())}
        return rows
