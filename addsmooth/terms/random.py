"""Random effects: an intercept for each group, perhaps with a correlated slope or with a curve."""

from dataclasses import dataclass

import numpy as np

from addsmooth.projection.bases.basis import Basis, Constant, Linear
from addsmooth.projection.bases.directions import Bends
from addsmooth.projection.bases.groups import Groups
from addsmooth.projection.bases.products import Product
from addsmooth.terms.axes import default_axis
from addsmooth.terms.parts import Finding, Part
from addsmooth.terms.priors.groups import GroupCovariance, component
from addsmooth.terms.priors.prior import Parameter
from addsmooth.terms.priors.spectrum import smooth_prior
from addsmooth.terms.term import Term, Training

GROUP_CELLS = 7  # of each group's curve: groups have few rows, and the shared curve has the detail


@dataclass(frozen=True, eq=False)
class RandomTerm(Term):
    """Its covariates are the grouping factor and those with a slope, or with `curved` a curve."""

    curved: bool = False

    random = True
    coded = True

    def parts(self, training: Training) -> list[Part]:
        label, x = self.label, training.sample.points.terms[self.label][:, 1:]
        local: list[Basis] = [Constant(label)]
        spectra, regressions = [component((label, "intercept"), 0.0)], []
        if self.curved:
            axis = default_axis(x[:, 0], training.typical.points.terms[label][:, 1])
            bends = Bends.on(label, 1, axis, GROUP_CELLS)
            local.append(Product(label, (bends,), np.arange(bends.size)[:, None]))
            spectra.append(smooth_prior(label, [label], bends.frequencies[:, None], 0.0))
        elif slopes := range(1, 1 + x.shape[1]):
            local.append(Linear.of(label, x, training.sample.weights, first=1))
            spectra += [component((label, j), -1.0) for j in slopes]
            regressions = [Parameter((label, j, i), 0.0) for j in slopes for i in range(j)]
        basis = Groups(label, len(self.groups), tuple(local))
        prior = GroupCovariance(tuple(spectra), tuple(regressions))
        return [Part(label, basis, "random", prior=prior)]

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

    def root(self, finding: Finding, scale: float) -> np.ndarray:
        """Return a root of the covariance of one group's coefficients."""
        return finding.mixing * np.sqrt(scale * finding.variances)

    def components(
        self, basis: Groups, finding: Finding, scale: float
    ) -> dict[str, dict[str, float]]:
        """Each random part's sd, and a slope's correlation with the intercept."""
        root = self.in_data_units(basis) @ self.root(finding, scale)
        covariance = root @ root.T
        sds = np.sqrt(np.diag(covariance))
        rows = {name: {"sd": float(sd)} for name, sd in zip(self.effect_names, sds, strict=True)}
        if len(sds) == 2:
            rows[self.covariates[1]]["correlation"] = covariance[0, 1] / max(sds.prod(), 1e-300)
        if self.curved:
            rows[f"s({self.covariates[1]})"] = {"sd": np.sqrt(scale * finding.variances[1:].sum())}
        return rows
