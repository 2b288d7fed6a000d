"""Generated data sets."""

from ._barotropic import barotropic, solve_barotropic
from ._darcy import darcy, solve_darcy
from ._evolution import advection, burgers, kolmogorov, kuramoto_sivashinsky, navier_stokes
from ._options import filipovic_basis, forward_options, option_price
from ._plate import plate, plate_cells, plate_points, solve_plate, void_radii
from ._simulations import Simulations
from ._solid import solid, solid_cells, solid_points, solid_radii, solve_solid
from ._trajectories import Trajectories

__all__ = [
    "Simulations",
    "Trajectories",
    "advection",
    "barotropic",
    "burgers",
    "darcy",
    "filipovic_basis",
    "forward_options",
    "kolmogorov",
    "kuramoto_sivashinsky",
    "navier_stokes",
    "option_price",
    "plate",
    "plate_cells",
    "plate_points",
    "solid",
    "solid_cells",
    "solid_points",
    "solid_radii",
    "solve_barotropic",
    "solve_darcy",
    "solve_plate",
    "solve_solid",
    "void_radii",
]
