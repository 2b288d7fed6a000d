"""Generated data sets."""

from ._barotropic import barotropic, solve_barotropic
from ._darcy import darcy, solve_darcy
from ._evolution import (
    advection,
    burgers,
    kolmogorov,
    kuramoto_sivashinsky,
    navier_stokes,
    turbulence,
)
from ._options import filipovic_basis, forward_options, option_price
from ._plate import plate, plate_cells, plate_points, solve_plate, void_radii
from ._shocks import shocks, solve_euler
from ._simulations import Simulations
from ._solid import solid, solid_cells, solid_points, solid_radii, solve_solid
from ._trajectories import Trajectories
from ._waves import helmholtz, solve_helmholtz, solve_waves, waves

__all__ = [
    "Simulations",
    "Trajectories",
    "advection",
    "barotropic",
    "burgers",
    "darcy",
    "filipovic_basis",
    "forward_options",
    "helmholtz",
    "kolmogorov",
    "kuramoto_sivashinsky",
    "navier_stokes",
    "option_price",
    "plate",
    "plate_cells",
    "plate_points",
    "shocks",
    "solid",
    "solid_cells",
    "solid_points",
    "solid_radii",
    "solve_barotropic",
    "solve_darcy",
    "solve_euler",
    "solve_helmholtz",
    "solve_plate",
    "solve_solid",
    "solve_waves",
    "turbulence",
    "void_radii",
    "waves",
]
