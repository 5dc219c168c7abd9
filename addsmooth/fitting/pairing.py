"""Which terms, options and families go together."""

from collections.abc import Mapping

import numpy as np

from addsmooth import limits
from addsmooth.data.checks import check_alone
from addsmooth.errors import SmoothError, check_choice
from addsmooth.fitting.dispatch import Options, is_published
from addsmooth.likelihoods.likelihood import Likelihood
from addsmooth.terms import WINDOWED
from addsmooth.terms.curves import curves_of, kernel_name
from addsmooth.terms.term import Smooth, Terms


def may_mix(terms: Terms, options: Options, family: Likelihood, rows: int) -> bool:
    """Whether nwa() is free to select a finite λ: (2.12) is a published fit, with its limits."""
    free = [term for term in terms.smooth if term.kind == "nwa" and term.penalty is None]
    free = [term for term in free if not is_published(term, options)]
    if not (free and family.least_squares):
        return False
    try:
        _check_published(terms, free, options, rows)
    except SmoothError:
        return False
    return True


def check_pairing(terms: Terms, options: Options, family: Likelihood, rows: int) -> None:
    """Raise an error where the terms, the options and the family do not go together."""
    smooth = terms.smooth
    counted = [term for term in smooth if term.by or not term.shrunk]
    limits.COMPONENTS.check(len(curves_of(counted)), "The formula")
    published = [term for term in smooth if is_published(term, options)]
    if published:
        _check_published(terms, published, options, rows)
        _check_family(published, options, family)
    if options.additive_only and smooth:
        _check_lecture(smooth, options)
    for term in smooth:
        blended = term not in published and (term.kind != "nwa" or term.penalty == np.inf)
        if blended and (term.bounds or (term.kernel and (term.kind != "lla" or term.penalty))):
            raise SmoothError(
                f"{term.label} is a default fit, which has one kernel of its own. "
                "Remove kernel= and bounds=, or use fit(classic=True)."
            )
        if len(term.window or ()) == 1 and term.window != (np.inf,) and not options.classic:
            raise SmoothError(f"{term.label} has one covariate, so is additive. Remove window=.")
        widths = term.window or term.local_h or (term.h and term.kind == "s")
        if widths and term.beyond_the_papers:
            raise SmoothError(
                f"{term.label} gives widths, which go with neither period=, max_df=, a factor "
                "among the covariates nor a surface's by=. Let the widths be selected."
            )
    lattices = [term.label for term in smooth if min(term.window or [np.inf]) < np.inf]
    if len(lattices) > 1:
        raise SmoothError(f"Only one term may give a window, but {' and '.join(lattices)} do.")


def _check_published(terms: Terms, published: list[Smooth], options: Options, rows: int) -> None:
    first = published[0].label
    if options.criterion == "reml":
        raise SmoothError(f"REML is for default fits, and {first} is a published one. Use 'aicc'.")
    check_alone(terms, first)
    limits.COVARIATES.check(max(len(term.covariates) for term in published), first)
    for term in terms:
        if term.random or (isinstance(term, Smooth) and term.beyond_the_papers):
            raise SmoothError(
                f"{term.label} needs the default fit, and {first} asks for a published estimator. "
                "Use s(), ladd() or lla() without classic=, method=, degree=0, h= or penalty=."
            )
        if term.coded:
            limits.LEVELS.check(len(term.covariates), term.label)
    if not terms.has_intercept:
        raise SmoothError(f"{first} holds a constant. Keep the formula's intercept.")
    limits.TEXTBOOK_ROWS.check(rows, first)
    for term in published:
        if options.classic and term.kind in WINDOWED:
            limits.BOX_ROWS.check(rows, f"Classic {term.label}")
        if term.kind == "gpe" and term.penalty not in (0, np.inf):
            limits.GRID_CELLS.check(4 ** len(term.covariates), term.label)


def _check_family(published: list[Smooth], options: Options, family: Likelihood) -> None:
    if family.least_squares or options.method == "two_step":
        return
    plain = not (options.classic or options.additive_only)
    if not family.of_mean and not (plain and all(term.kind == "s" for term in published)):
        raise SmoothError("quantile= is for default fits, and for s() with method='two_step'.")
    windowed = all(term.kind in ("s", *WINDOWED) and term.penalty != 0 for term in published)
    if not (plain and windowed):
        raise SmoothError(
            "family= is for the default fit of s(), ladd(), lla() and nwa(), and for s() with "
            "method='two_step'. Remove the other options, or the family."
        )


def _check_lecture(smooth: list[Smooth], options: Options) -> None:
    asked = "oracle_step=True" if options.oracle_step else f"method={options.method!r}"
    for term in smooth:
        if term.multivariate or term.by or term.bounds:
            raise SmoothError(
                f"{asked} is for plain s() terms, and cannot fit {term.label}. "
                "Write s(x1) + s(x2), or use the default method."
            )
    pilots = options.method in ("marginal_integration", "hengartner_sperlich")
    if pilots and len({(kernel_name(term), term.degree) for term in smooth}) > 1:
        raise SmoothError(f"{asked} has one pilot: give every s() the same kernel and degree.")
    if options.method == "marginal_integration" and not smooth[0].degree:
        raise SmoothError(f"{asked} has a local linear pilot: remove degree=0.")
    if isinstance(point := options.method_kwds.get("dirac"), Mapping):
        for name in point:
            check_choice("covariate in dirac", name, [term.covariates[0] for term in smooth])
