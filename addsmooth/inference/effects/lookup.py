"""Which effect a user's name means."""

from dataclasses import dataclass

import numpy as np

from addsmooth.data.design import Design
from addsmooth.data.observations import Observations
from addsmooth.errors import SmoothError, unknown
from addsmooth.terms.linear import LinearTerm
from addsmooth.terms.term import INTERCEPT, Term


@dataclass(frozen=True)
class Effect:
    """One covariate of a smooth term, a linear term of one factor, or a column `through` terms."""

    term: Term
    covariate: int = 0
    through: tuple[Term, ...] = ()

    @property
    def name(self) -> str:
        return self.term.label if self.term.linear else self.term.covariates[self.covariate]

    @property
    def levels(self) -> list[int | None]:
        return list(range(len(self.term.levels))) if self.term.levels else [None]


def smooth_effects(design: Design) -> list[Effect]:
    return [Effect(term, j) for term in design.terms.smooth for j in range(len(term.covariates))]


def linear_effects(design: Design) -> list[Effect]:
    linear = [term for term in design.terms.linear if term.label != INTERCEPT]
    return [Effect(term) for term in linear if design.is_main_effect(term)]


def find_effects(design: Design, name: str | int) -> list[Effect]:
    """Find effects by position, covariate, term label or source column."""
    effects = smooth_effects(design) + linear_effects(design)
    if isinstance(name, int | np.integer):
        if not -len(effects) <= name < len(effects):
            raise SmoothError(f"The model has {len(effects)} effects, and none at position {name}.")
        return [effects[name]]

    def bare(text: str) -> str:
        return str(text).replace(" ", "").replace("`", "")

    for names_of in (
        lambda e: [e.name],
        lambda e: [bare(e.name), bare(e.term.label)],
        lambda e: [bare(f"{e.term.kind}({','.join(e.term.covariates)})")],
        lambda e: design.columns_of(e.name),
    ):
        if found := [e for e in effects if name in names_of(e) or bare(name) in names_of(e)]:
            return found
    if design.is_grouping(name):
        raise SmoothError(f"{name} enters only as a random effect. See random_effects.")
    known = [effect.name for effect in effects] + [effect.term.label for effect in effects]
    raise unknown("covariate or term", name, known)


def find_effect(design: Design, name: str | int) -> Effect:
    found = find_effects(design, name)
    plain = [effect for effect in found if not effect.term.by] or found
    if len(plain) > 1:
        one_term = len({effect.term for effect in plain}) == 1
        choices = [e.name if one_term or e.name != plain[0].name else e.term.label for e in plain]
        raise SmoothError(f"{name!r} has several effects. Name one of: {', '.join(choices)}.")
    return plain[0]


def column_effect(rows: Observations, name: str | int) -> Effect | None:
    """Find the effect of a column that is transformed, in several terms, or in the offset too.

    A smooth with `by` is a set of curves, and not one effect of its covariate.
    """
    design = rows.design
    terms = design.terms_using(name).fixed
    if not terms or any(term.by and name in term.covariates for term in terms):
        return None
    first, name = terms[0], str(name)
    factor = design.is_main_effect(first) and design.is_discrete(name)
    uses = [covariate for covariate in first.covariates if name in design.columns_of(covariate)]
    if len(terms) == 1 and (factor or uses == [name]) and name not in rows.offset_columns:
        return None
    return through_column(design, name)


def through_column(design: Design, name: str) -> Effect:
    """Random effects are no part of a column's effect."""
    terms = tuple(design.terms_using(name).fixed)
    return Effect(LinearTerm(name, "linear", (name,)), through=terms)


def whole_column(design: Design, effect: Effect) -> Effect:
    """Follow an effect's column through all the terms that use it."""
    columns = [effect.name] if effect.through else design.columns_of(effect.name)
    if len(columns) != 1:
        listed = ", ".join(columns)
        raise SmoothError(f"{effect.name} is made of several columns. Name one of: {listed}.")
    return through_column(design, columns[0])


def shown_effect(design: Design, effect: Effect) -> Effect:
    """A factor inside a smooth term is followed as a column."""
    inner = effect.term.levels_of(effect.covariate)
    return through_column(design, design.columns_of(effect.name)[0]) if inner else effect


def effect_named(rows: Observations, name: str | int) -> Effect:
    return column_effect(rows, name) or shown_effect(rows.design, find_effect(rows.design, name))
