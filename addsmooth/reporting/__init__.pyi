from . import diagnostics as diagnostics
from . import importance as importance
from . import interactions as interactions
from . import maps as maps
from . import partial_plots as partial_plots
from . import report as report
from . import summary as summary
