"""The upgrade of a record in formats 2 and 3 whose fit had merged each row with its copies."""

from dataclasses import replace

import numpy as np

from addsmooth.inference.uncertainty import OfSmoother
from addsmooth.projection.points import Sample
from addsmooth.storage.record import Contents, Functions, Record


def unmerged(record: Record, functions: Functions, trusted: bool) -> Contents:
    """Share each distinct row's weight among its copies, which gives the same fit."""
    copies, working = record["copies"], record["working"]
    firsts = np.unique(copies, return_index=True)[1]
    index = record["index"] | {"levels": [level[firsts] for level in record["index"]["levels"]]}
    columns = {name: values[firsts] for name, values in record["columns"].items()}
    own = {name: record[name][firsts] for name in ("weights", "offset")}
    merged = Contents.of(record | own | {"index": index, "columns": columns}, functions, trusted)
    old, choice = merged.analysis, record["choice"]
    weights = working["weights"][copies]
    working = {"y": working["y"][copies], "weights": weights / np.bincount(copies)[copies]}
    working |= {"series": None, "errors": [old.fit.errors.weights[copies], None]}
    clusters = copies if choice.units is None else choice.units[copies]
    choice = replace(choice, clusters=clusters, series=None)
    record = record | {"working": working, "choice": choice}
    new = Contents.of(record | {"learned": old.observations.learned}, functions, trusted).analysis
    base, saved = new.fit.problem.unweighted, old.uncertainty
    shared = Sample.of(base.sample.points, base.sample.weights / np.bincount(copies)[copies])
    fit = replace(new.fit, problem=replace(new.fit.problem, origin=replace(base, sample=shared)))
    if isinstance(saved, OfSmoother):  # a published estimator is read from its rows
        fit = replace(fit, coefficients=fit.smoother.solve(working["y"][:, None]))
        saved = replace(saved, noise=saved.noise[copies])
    known = {"variance": old.variance, "uncertainty": lambda _: replace(saved, fit=fit)}
    return Contents(replace(new, fit=fit, known={**new.known, **known}), True)
