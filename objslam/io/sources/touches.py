"""Touch files: CSV with the columns time, x, y, z and perhaps nx, ny, nz, sigma and object_id."""

import csv
from pathlib import Path

import numpy as np

from objslam.config import UNITS
from objslam.core.contact import DEFAULT_SIGMA, Contact
from objslam.errors import InputError
from objslam.io.sources.records import Column, Record, read_records

REQUIRED, NORMAL = ("time", "x", "y", "z"), ("nx", "ny", "nz")
COLUMNS = (*REQUIRED, *NORMAL, "sigma", "object_id")
NAMED = (
    Column("time", scales={"s": 1, "ms": 1e-3}, aliases=("t", "timestamp")),
    *(Column(axis, scales=UNITS) for axis in "xyz"),
    *(Column(f"n{axis}", False, aliases=(f"normal_{axis}",)) for axis in "xyz"),
    Column("sigma", False, UNITS),
    Column("object_id", False, aliases=("object", "obj_id")),
)
DECIMALS = 7
MAX_COORDINATE, MAX_SIGMA, MAX_PATCH = 10.0, 0.02, 0.5
CURE = "give the header time,x,y,z (and perhaps nx,ny,nz,sigma,object_id), then numbers in seconds and metres"


def _value(row: Record, name: str) -> float:
    if name not in REQUIRED and not row.cells.get(name):
        return np.nan
    return row.whole_number(name) if name == "object_id" else row.numbers(name)[0]


def _read_columns(path: Path) -> dict[str, np.ndarray]:
    header, records = read_records(path, NAMED, CURE)
    if 0 < len(missing := [name for name in NORMAL if name not in header]) < len(NORMAL):
        raise InputError(f"{path}: the header has no column {missing[0]!r}; {CURE}")
    table = [[_value(row, name) for name in COLUMNS] for row in records]
    return dict(zip(COLUMNS, np.array(table, float).reshape(-1, len(COLUMNS)).T, strict=True))


def read_touches(path: Path | str) -> list[Contact]:
    """The presses in time order. Rows with one time are one press."""
    path = Path(path)
    columns = _read_columns(path)
    points, normals = (np.column_stack([columns[name] for name in names]) for names in (REQUIRED[1:], NORMAL))
    sigmas, ids = np.nan_to_num(columns["sigma"], nan=DEFAULT_SIGMA), columns["object_id"]
    if len(points) and (reach := np.abs(points).max()) > MAX_COORDINATE:
        raise InputError(f"{path}: a coordinate of {reach:g} looks like millimetres; give x, y and z in metres")
    if ((sigmas <= 0) | (sigmas > MAX_SIGMA)).any():
        raise InputError(f"{path}: sigma must be above 0 and at most {MAX_SIGMA}; give it in metres, not millimetres")
    order, contacts = np.argsort(columns["time"], kind="stable"), []
    for rows in np.split(order, np.flatnonzero(np.diff(columns["time"][order])) + 1) if len(order) else []:
        time = float(columns["time"][rows[0]])
        if (span := np.ptp(points[rows], axis=0).max()) > MAX_PATCH:
            raise InputError(
                f"{path}: the press at time {time:g} spans {span:g}; give x, y and z in metres, not millimetres"
            )
        # Two fingers may touch at one time; each named object gets its own press.
        for name in np.unique(ids[rows]):
            own = rows[np.isnan(ids[rows]) if np.isnan(name) else ids[rows] == name]
            known = np.isfinite(normals[own]).all()
            named = None if np.isnan(name) else int(name)
            contacts.append(
                Contact(time, points[own], normals[own] if known else None, float(sigmas[own].mean()), named)
            )
    return contacts


def write_touches(path: Path, contacts: list[Contact]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        for contact in contacts:
            normals = [[""] * 3] * len(contact.points) if contact.normals is None else contact.normals.round(5).tolist()
            for point, normal in zip(contact.points.round(DECIMALS).tolist(), normals, strict=True):
                writer.writerow([contact.time, *point, *normal, contact.sigma, contact.object_id])
