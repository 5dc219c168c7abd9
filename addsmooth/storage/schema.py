"""The kinds of entry in a saved record, each with its fields. The manual explains them.

These names are the format, whatever the classes are called. A change needs a new version, and an
upgrade from this one.
"""

from addsmooth.data.cleaning import Cleaning
from addsmooth.fitting.dispatch import Options
from addsmooth.inference.robust import CovarianceChoice
from addsmooth.likelihoods.choice import FAMILIES
from addsmooth.likelihoods.quantile import Quantile
from addsmooth.projection import Blocks, Columns, Component, Groups, Moments, Tiled
from addsmooth.projection.bases.axis import Axis
from addsmooth.projection.bases.basis import By, Constant, Linear, Whitened
from addsmooth.projection.bases.directions import Bends, Contrasts, Dummies, Waves
from addsmooth.projection.bases.extension import Extension
from addsmooth.projection.bases.lattice import Lattice
from addsmooth.projection.bases.lines import BlendedLines, GridLines
from addsmooth.projection.bases.products import Product, Window
from addsmooth.projection.bases.remainder import Coordinates, Remainder
from addsmooth.projection.covariance import Covariance
from addsmooth.projection.kernels import Kernel
from addsmooth.projection.series import Series
from addsmooth.search.budget import Budget
from addsmooth.search.rows import Predictor
from addsmooth.search.selection import Selection
from addsmooth.search.working import NoiseModel
from addsmooth.storage.gates import GatedLattices, GatedReading, PairProduct
from addsmooth.terms.linear import FactorTerm, LinearTerm
from addsmooth.terms.parts import Finding
from addsmooth.terms.random import RandomTerm
from addsmooth.terms.reading import Reading
from addsmooth.terms.smooth import SmoothTerm

_TERM = "label kind covariates by levels factors"
_FAMILY = "link shape estimated"

KINDS: dict[str, tuple[type, str]] = {
    # The design
    "linear term": (LinearTerm, _TERM),
    "factor term": (FactorTerm, _TERM),
    "random term": (RandomTerm, f"{_TERM} curved"),
    "smooth term": (
        SmoothTerm,
        f"{_TERM} h window local_h penalty kernel degree bounds period max_df additive",
    ),
    **{
        name: (kind, _FAMILY + " unit" * hasattr(kind, "unit"))
        for name, (kind, _) in FAMILIES.items()
    },
    "cleaning": (Cleaning, "left_out typical gaps read"),
    "quantile": (Quantile, f"{_FAMILY} tau"),
    "options": (Options, "method classic oracle_step criterion method_kwds budget"),
    "budget": (
        Budget,
        "first_rows cached_rows noise_rows stand_in_rows partition_rows test_rows glance_rows "
        "average_rows share_rows",
    ),
    "cov_type": (CovarianceChoice, "name clusters series lags corrected"),
    "series": (Series, "time unit rho nugget"),
    # Bases, and what they are made of
    "axis": (Axis, "knots levels slopes low high fences outliers"),
    "blended lines": (BlendedLines, "axis nodes scales"),
    "grid lines": (GridLines, "extremes nodes scales bandwidth kernel degree"),
    "kernel": (Kernel, "code height sd"),
    "by": (By, "level unit"),
    "bends": (Bends, "term covariate lines directions"),
    "waves": (Waves, "term covariate period harmonics"),
    "contrasts": (Contrasts, "term covariate ranks"),
    "dummies": (Dummies, "term covariate ranks shares"),
    "coordinates": (Coordinates, "factors tables total"),
    "remainder": (Remainder, "term coordinates landmarks smooth"),
    "constant": (Constant, "term by"),
    "linear": (Linear, "term centre scale first by"),
    "whitened": (Whitened, "term centre rotation"),
    "curve": (Component, "term covariate lines by directions fences trust"),
    "product": (Product, "term factors index by"),
    "window": (Window, "term factors centre width used by"),
    "groups": (Groups, "term levels local lowest covariate"),
    "lattice": (Lattice, "axes"),
    "tiled": (Tiled, "term lattice straight curved"),
    "extension": (Extension, "lines fences slopes"),
    "blocks": (Blocks, "bases grouped extension"),
    # The fit
    "columns": (Columns, "blocks penalty group_penalty couplings"),
    "selection": (
        Selection,
        "columns findings parameter_error prior_excess weighed noise rho other_df scale nugget",
    ),
    "finding": (Finding, "term role covariates level columns edf variances mixing"),
    "reading": (Reading, "chosen blocks coefficients in_products reach windows"),
    "noise": (NoiseModel, "log_sd covariance limits floor edf unit fill"),
    "predictor": (Predictor, "blocks coefficients shifts"),
    "covariance": (Covariance, "blocks dense absorbed own link"),
    "moments": (Moments, "gram own link rows weight"),
    # Only in fits that were first saved in format 1
    "pair product": (PairProduct, "term axes scale"),
    "gated lattices": (GatedLattices, "term tilings regions shares pooled bins centroids"),
    "gated reading": (GatedReading, "chosen lattices log_reaches"),
}
