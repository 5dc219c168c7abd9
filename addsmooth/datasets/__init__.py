"""Small public tables, and the test functions of Lin, Song and Liu (2014)."""

from importlib import resources

import pandas as pd

from addsmooth.datasets.examples import EXAMPLES, Example
from addsmooth.errors import check_choice

__all__ = ["CREDITS", "EXAMPLES", "Example", "load"]

CREDITS = {
    "airquality": (
        "Daily air quality in New York, May to September 1973. From the New York State Department "
        "of Conservation and the National Weather Service, in Chambers, Cleveland, Kleiner and "
        "Tukey (1983), Graphical Methods for Data Analysis; as in R's datasets package "
        "(GPL-2 or GPL-3)."
    ),
    "cps1988": (
        "Weekly wages of 28,155 men, from the US Census Bureau's March 1988 Current Population "
        "Survey. From Bierens and Ginther (2001), Empirical Economics 26; as in R's AER package "
        "(Kleiber and Zeileis; GPL-2 or GPL-3)."
    ),
    "sacramento": (
        "932 home sales around Sacramento, reported by the Sacramento Bee and published by "
        "SpatialKey; as in R's modeldata package (Kuhn; MIT licence)."
    ),
    "grouseticks": (
        "Ticks on 403 red grouse chicks in Scotland. From Elston, Moss, Boulinier, Arrowsmith and "
        "Lambin (2001), Parasitology 122; as in R's lme4 package (GPL-2 or later)."
    ),
    "chickweight": (
        "Weights of 50 chicks on four diets. From Crowder and Hand (1990), Analysis of Repeated "
        "Measures; as in R's datasets package (GPL-2 or GPL-3)."
    ),
    "credit": (
        "4,454 loans and whether they were repaid, with some values missing. From Gaston Sanchez's "
        "CreditScoring project; as in R's modeldata package (Kuhn; MIT licence)."
    ),
    "births": (
        "Daily births in the United States, 1983 to 1988. From the National Center for Health "
        "Statistics; as in R's mosaicData package (Pruim, Kaplan and Horton; GPL-2 or later)."
    ),
}


def load(name: str) -> pd.DataFrame:
    """A fresh copy of a table in `CREDITS`. Its credit is also in `attrs["credit"]`.

    Examples
    --------
    >>> load("airquality").shape
    (153, 6)
    """
    check_choice("dataset", name, CREDITS)
    with resources.files(__name__).joinpath(f"{name}.csv.gz").open("rb") as file:
        table = pd.read_csv(file, compression="gzip")
    table.attrs["credit"] = CREDITS[name]
    return table
