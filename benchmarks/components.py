"""Our components against their owners': python benchmarks/components.py RESULT OWNERS

OWNERS is a DIFMAP model of Gaussians for a result of one epoch, or VCAT's component_info.csv for several. Each of our
components is given to the owners' nearest, and those that share one are added up, since a broad feature can be cut in
more than one way. The owners give no errors, so the customary ones are taken as one sigma: 10% of a flux, and a tenth
of the beam and the component's size together. Errors are printed as 95% intervals.
"""

import argparse
import csv
from pathlib import Path

import numpy as np

import uvmovie
from harness import head, row
from uvmovie.analysis.intervals import Interval, gathered
from uvmovie.analysis.quantities import MAS
from uvmovie.units import to_datetime


def owners_epochs(path, result):
    """Frame index -> rows of flux (Jy), radius (mas), angle (deg) and FWHM (mas)."""
    if path.suffix != ".csv":
        lines = [line.split()[:4] for line in path.read_text().splitlines() if line.strip() and line[0] != "!"]
        return {0: np.array([[float(word.rstrip("v")) for word in line] for line in lines])}
    with path.open() as file:
        table = np.array(
            [[float(r[k]) for k in ("mjd", "flux", "radius", "theta", "size")] for r in csv.DictReader(file)]
        )
    epochs = {index: table[np.abs(table[:, 0] - mjd) < 2, 1:] for index, mjd in enumerate(result.times_mjd)}
    return {index: rows for index, rows in epochs.items() if len(rows)}


def compare(result, index, theirs):
    """Both are measured from their own cores. The owners' is their most upstream component."""
    kinematics = result.measurements.kinematics
    flux, radius, angle, size = theirs.T
    places = radius * np.exp(1j * np.radians(angle))
    places -= places[(places / np.exp(1j * np.radians(kinematics.axis_deg))).real.argmin()]
    ours = [own for own in kinematics.components if own["frame"] == index]
    our_flux, our_distance = gathered(ours, "flux_jy"), gathered(ours, "distance_mas")
    our_places = gathered(ours, "north_mas").value + 1j * gathered(ours, "east_mas").value
    widths = np.hypot(size, result.resolution_rad / MAS)
    nearest = (np.abs(our_places[:, None] - places) / widths).argmin(1)
    for k in np.argsort(np.abs(places)):
        own, agree = nearest == k, [False, False]
        cells = [
            "none",
            Interval.about(abs(places[k]), 0.2 * widths[k]),
            "–",
            Interval.about(flux[k], 0.2 * flux[k]),
            "–",
        ]
        if own.any():
            shares = our_flux.value[own] / our_flux.value[own].sum()
            cells[0] = "+".join(ours[j]["component"] for j in np.nonzero(own)[0])
            cells[2] = Interval.about(
                abs(shares @ our_places[own]), shares @ (our_distance.high - our_distance.value)[own]
            )
            cells[4] = Interval.about(our_flux.value[own].sum(), np.linalg.norm((our_flux.high - our_flux.value)[own]))
            agree = [
                abs(a.value - b.value) <= np.hypot(a.high - a.value, b.high - b.value)
                for a, b in (cells[1:3], cells[3:])
            ]
        cells[3:] = [cell if isinstance(cell, str) else cell.times(1e3) for cell in cells[3:]]
        yield cells, agree


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("result")
    parser.add_argument("owners", type=Path)
    args, agreed = parser.parse_args(), []
    result = uvmovie.open(args.result)
    head("date", "ours", "owners' distance (mas)", "our distance", "owners' flux (mJy)", "our flux", "differs")
    for index, theirs in owners_epochs(args.owners, result).items():
        for cells, agree in compare(result, index, theirs):
            differs = ", ".join(name for name, same in zip(("distance", "flux"), agree, strict=True) if not same)
            row(f"{to_datetime(result.times_mjd[index]):%Y-%m-%d}", *cells, differs)
            agreed.append(agree)
    print("\nOf {} components, {} agree in distance and {} in flux.".format(len(agreed), *np.sum(agreed, 0)))


if __name__ == "__main__":
    main()
