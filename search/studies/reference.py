"""A reference frontier that the user supplies."""

import numpy as np

from simcore.inputs.errors import InputError, naming
from simcore.workload.readers import sheet as sheets
from simcore.workload.readers.cells import Cells


def read_reference(source: sheets.Source, objectives: list[str]) -> np.ndarray:
    """A row for each point of a table that has a column for each objective."""
    keys = [sheets.column_key(name) for name in objectives]
    with naming(source):
        sheet = sheets.load(source, keys)
        if sheet.cells.empty or not all(key in sheet for key in keys):
            raise InputError(f"a reference frontier is a table of points with the columns {', '.join(objectives)}")
        cells = Cells(sheet, keys)
        columns = [cells.numbers(key, 1e300) for key in keys]
        for key, values in zip(keys, columns):
            sheet.refuse(sheet[key], np.isnan(values), "is missing; fill it in or remove the row")
    return np.column_stack(columns)
