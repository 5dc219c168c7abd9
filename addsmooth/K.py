import json
import os


class K:
    grace = 0.1
    far = 3.0
    ties = 0.5
    finest = 1
    evident = 6.0
    alpha = 0.6
    mix = 1.0
    w1price = 6.0
    w1rows = 15.0
    regrow = 0
    loo = 1.0
    hetero = 0.0
    decay = 3.2
    decay_shared = 0.15
    decay_own = 0.15
    reach = 0.3
    reach_all = 0.7
    reach_cov = 0.7
    reach_own = 0.35
    lev0 = 1.0
    lev1 = 3.0
    lev_order = 3.0
    lev_own = 2.5
    lev_cov = 1.0
    cells = 9.0
    pair2 = 1
    pprice = 2.0
    wprice = 4.0
    wbar = 0.4
    robust = 4.0
    lone = 6.0
    hier = 1
    greedy = 1
    lowest = 1
    wfirst = 0
    fpow = 2.0
    wlevel = -2.0
    wdecay = 1.5
    wtop = 1
    wmost = 3
    neglig = 0.03
    floor = 0.03
    nevident = 6.0
    nrounds = 2
    nfirst = 2
    rounds = 7
    ratio = 8
    smallest = 2000
    lean = 0.0
    win1 = 1
    ndir = 3
    nclip = 4.0
    wlooks = 1.0
    most = 700
    linepen = 0
    nmean = 1
    minrows = 3.0


for k, v in json.loads(os.environ.get("K", "{}")).items():
    assert hasattr(K, k), k
    setattr(K, k, v)
