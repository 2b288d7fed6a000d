"""Reading and writing data files and model files.

Most programs need only `read`, `save` and `load`. `read_functions` reads trajectories or other data
with no targets, `write` saves predictions, and `inspect` describes a file.
"""

from ._arrays import DataFile
from ._files import check_output, replacing, require_extra
from ._functions import Functions
from ._inspect import inspect
from ._labelled._times import dated_after
from ._listing import list_files, outputs_in
from ._many._joining import naming_files
from ._meshes._from_files import companions
from ._meshes._keys import features_in
from ._meshes._mesh_file import WRITTEN_MESHES, is_mesh_file
from ._meshes._trajectories import read_mesh_trajectories
from ._meshes._write import coordinates_of, write_meshes
from ._model_files._file import check_model_output, load, save
from ._model_files._provenance import Provenance, data_digest, provenance
from ._precious import check_replaceable
from ._read import read
from ._read_functions import Inputs, read_functions, read_inputs
from ._signatures import is_model
from ._write import FORMATS, write, write_described, written_shape, written_shapes

__all__ = [
    "FORMATS",
    "WRITTEN_MESHES",
    "DataFile",
    "Functions",
    "Inputs",
    "Provenance",
    "check_model_output",
    "check_output",
    "check_replaceable",
    "companions",
    "coordinates_of",
    "data_digest",
    "dated_after",
    "features_in",
    "inspect",
    "is_mesh_file",
    "is_model",
    "list_files",
    "load",
    "naming_files",
    "outputs_in",
    "provenance",
    "read",
    "read_functions",
    "read_inputs",
    "read_mesh_trajectories",
    "replacing",
    "require_extra",
    "save",
    "write",
    "write_described",
    "write_meshes",
    "written_shape",
    "written_shapes",
]
