"""`uvmovie inspect`: what is in a UVFITS file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from uvmovie.analysis.beam import fitted_beam
from uvmovie.campaign.uvfits import open_uvfits
from uvmovie.errors import InputError
from uvmovie.storage import atomic
from uvmovie.units import ANGLE, format_angle, format_baseline, to_datetime

PLOTTED = 20_000
Look = tuple[dict[str, Any], NDArray[np.float64]]


def inspect_file(path: Path, source: str | None) -> Look:
    """Facts, and a sample (K, 3) of u, v and amplitude. A visibility is one baseline at one time, with all its IFs."""
    with open_uvfits(path, [source] if source else ()) as file:
        counts = sum(np.bincount(rows.setup, minlength=len(file.frequencies)) for rows in file.rows())
        slots, frequencies = (
            int(np.sum(counts)) * len(file.band_hz) // len(file.frequencies),
            file.frequencies[counts > 0],
        )
        every, kept, count = slots // PLOTTED + 1, 0, 0
        samples, stations, extremes = [], set(), []
        for chunk in filter(len, file.chunks()):
            kept += len(chunk)
            count += 1 + int((np.diff(np.c_[chunk.time_mjd, chunk.pairs], axis=0) != 0).any(1).sum())
            stations |= {chunk.names[k] for k in np.unique(chunk.pairs)}
            extremes.append((chunk.time_mjd.min(), chunk.time_mjd.max(), chunk.uv_distance.max()))
            samples.append(np.c_[chunk.uv, np.abs(chunk.vis)][::every])
        if not samples:
            raise InputError(f"{path}: every visibility in it is flagged. Export it unflagged.")
        sample, (starts, ends, longest) = np.concatenate(samples), np.array(extremes).T
        beam = fitted_beam(sample[:, :2])
        return {
            "file": str(path),
            "source": file.source.name,
            "ra_deg": file.source.ra_deg,
            "dec_deg": file.source.dec_deg,
            "stations": sorted(stations),
            "visibilities": count,
            "frequency_hz": float(frequencies.mean()),
            "bands_hz": frequencies.mean(2).ravel().tolist(),
            "channels": file.groups.channels,
            "polarisations": file.polarisations,
            "flagged_share": 1 - kept / slots,
            "mjd_start": float(starts.min()),
            "mjd_end": float(ends.max()),
            "max_uv": float(longest.max()),
            "beam": {
                "major_mas": beam.major_rad / ANGLE["mas"],
                "minor_mas": beam.minor_rad / ANGLE["mas"],
                "angle_deg": beam.angle_deg,
            },
        }, sample


def describe(facts: dict[str, Any]) -> str:
    beam, bands = facts["beam"], facts["bands_hz"]
    start, end = (f"{to_datetime(facts[key]):%Y-%m-%d %H:%M}" for key in ("mjd_start", "mjd_end"))
    sizes = " x ".join(format_angle(beam[key] * ANGLE["mas"]) for key in ("major_mas", "minor_mas"))
    lines = {
        "source": f"{facts['source']} at RA {facts['ra_deg']:.5f}, Dec {facts['dec_deg']:.5f} deg",
        "dates": f"{start} to {end} UT",
        "stations": " ".join(facts["stations"]),
        "bands": f"{', '.join(f'{hz / 1e9:.5g}' for hz in bands)} GHz; channels in each: {facts['channels']}",
        "polarisations": " ".join(facts["polarisations"]),
        "visibilities": f"{facts['visibilities']:,}, with {facts['flagged_share']:.1%} of the data flagged",
        "beam": f"{sizes} at {beam['angle_deg']:.0f} deg; longest baseline {format_baseline(facts['max_uv'])}",
    }
    text = "\n".join([facts["file"], *(f"  {key:14}{value}" for key, value in lines.items())])
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in text)


def plot_coverage(path: Path, looks: Sequence[Look]) -> None:
    from matplotlib.figure import Figure

    figure = Figure((11, 5), dpi=120, layout="constrained")
    if path.suffix[1:] not in figure.canvas.get_supported_filetypes():
        raise InputError(f"{path}: this is not a picture's name. End it in .png or .pdf.")
    coverage, amplitudes = figure.subplots(1, 2)
    longest = max(facts["max_uv"] for facts, _ in looks)
    number, unit = format_baseline(longest).replace("lambda", "λ").split()
    for facts, sample in looks:
        u, v = sample[:, :2].T * float(number) / longest
        coverage.plot(np.r_[u, -u], np.r_[v, -v], ".", ms=2, mew=0)
        amplitudes.plot(
            np.hypot(u, v), sample[:, 2], ".", ms=2, mew=0, label=" " + Path(facts["file"]).name.replace("$", r"\$")
        )
    coverage.set(xlabel=f"u ({unit})", ylabel=f"v ({unit})", aspect="equal", xinverted=True)
    amplitudes.set(xlabel=f"uv distance ({unit})", ylabel="amplitude (Jy)")
    if len(looks) <= 10:
        amplitudes.legend(fontsize=7, markerscale=5, loc="upper right")
    with atomic(path) as scratch:
        figure.savefig(scratch, format=path.suffix[1:])
