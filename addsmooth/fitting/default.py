"""The default fit as an estimator: its tuning is the `Selection` that the search resolves."""

from dataclasses import dataclass, replace

import numpy as np

from addsmooth.likelihoods.gaussian import Gaussian
from addsmooth.projection import Points, Smoother, project
from addsmooth.projection.points import Array
from addsmooth.published.curves import curve_bandwidths
from addsmooth.published.problem import UNDERSMOOTH, Chosen, Estimator, Problem, Tuning
from addsmooth.search.finish import search
from addsmooth.search.rows import Batch
from addsmooth.search.stages import Settings
from addsmooth.terms.curves import curves_of
from addsmooth.terms.reading import Reading
from addsmooth.terms.term import Smooth, Term, Terms


@dataclass(frozen=True)
class Default(Estimator):
    """The default fit. As a `pilot`, its multivariate term ignores `h` and λ."""

    pilot: bool = False
    criterion: str | None = None

    def terms(self, problem: Problem) -> Terms:
        """Blending doubles the bias of local constants, so those keep the published curve."""

        def settled(term: Smooth) -> Term:
            if term.degree == 0 and term.h is None:
                h = curve_bandwidths(problem, curves_of((term,)))
                return replace(term, h=(float(np.median(h)),))
            if self.pilot and term.multivariate and term.penalty != np.inf:
                return replace(term, kind="lla")
            return term

        return Terms(settled(term) if isinstance(term, Smooth) else term for term in problem.terms)

    def tune(self, problem: Problem) -> Tuning:
        terms, sample = self.terms(problem), problem.sample
        batch = Batch(sample.points, problem.y, sample.weights, np.zeros(len(sample)))
        settings = Settings(criterion=self.criterion, budget=problem.budget)
        outcome = search(terms, batch, Gaussian(), settings)
        columns = outcome.selection.columns.scaled(problem.criterion.inflation)
        selection = replace(outcome.selection, columns=columns)
        return self.tuning(terms, selection, outcome.state.predictor.coefficients)

    @staticmethod
    def tuning(terms: Terms, selection: object, coefficients: Array) -> Tuning:
        """Join the selection and each smooth term's reading of its parts."""
        readings = Reading.of_terms(terms, selection, coefficients)
        return {"selection": selection, "readings": readings}

    def build(self, problem: Problem, tuning: Tuning) -> Smoother:
        return project(tuning["selection"].columns, problem.sample)

    def chosen(self, problem: Problem, tuning: Tuning) -> Chosen:
        readings = tuning["readings"].values()
        return {key: row for reading in readings for key, row in reading.chosen.items()}

    def additivity(
        self, problem: Problem, tuning: Tuning, label: str, x: Array
    ) -> tuple[Array, Array]:
        return tuning["readings"][label].additivity(Points({label: x}))  # type: ignore[no-any-return]

    def undersmoothed(self, tuning: Tuning) -> Tuning:
        """Scaling a curve's penalty by s acts like scaling its bandwidth by s^(1/4)."""
        selection = tuning["selection"]
        readings = {label: own.narrowed(UNDERSMOOTH) for label, own in tuning["readings"].items()}
        columns = selection.columns.scaled(UNDERSMOOTH**4)
        return {"selection": replace(selection, columns=columns), "readings": readings}
