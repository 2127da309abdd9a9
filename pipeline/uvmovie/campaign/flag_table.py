"""The FG table of a UVFITS file."""

import re
from datetime import date
from typing import TYPE_CHECKING

import numpy as np
from astropy.io import fits
from numpy.typing import NDArray

from uvmovie.campaign.correlations import basis_of
from uvmovie.campaign.layout import LayoutError, tables

if TYPE_CHECKING:
    from uvmovie.campaign.uvfits import Rows


class FlagTable:
    """The newest version, in which a value under 1 stands for every value."""

    def __init__(self, hdus: fits.HDUList, polarisations: list[str], by_source: bool) -> None:
        versions = list(tables(hdus, "FG").values())
        self._columns = versions[-1].columns if versions and versions[-1].header["NAXIS2"] else {}
        if not self._columns:
            return
        # The bits stand for RR, LL, RL and LR, or their like, whichever of those the file holds.
        basis = basis_of(polarisations)
        order = basis if "I" in basis else (basis[0], basis[3], *basis[1:3])
        self._products = self._columns["PFLAGS"].astype(bool)[:, [order.index(name) for name in polarisations]]
        self._by_source, days = by_source, self._columns["TIME RANGE"].astype(float)
        # Times are in single precision, and those of the first and last flagged samples must stay inside.
        margins = np.array([-2e-7, 2e-7]) * (1 + np.abs(days))
        days = np.where(days.any(1, keepdims=True), days + margins, [-np.inf, np.inf])
        timed = ((days[:, 0] > 0) | (days[:, 1] < 999)).any()
        self._times_mjd = days + _reference_mjd(hdus) if timed else np.full_like(days, np.inf) * [-1, 1]

    def apply(self, rows: Rows, good: NDArray[np.bool_]) -> None:
        """Clear what is flagged in `good` (rows, IF, channel, product)."""
        if not self._columns:
            return
        order = np.argsort(rows.stamp_mjd, kind="stable")
        starts, ends = np.searchsorted(rows.stamp_mjd[order], self._times_mjd).T
        for index in np.flatnonzero(ends > starts):
            flag, hit = (
                {key: column[index] for key, column in self._columns.items()},
                order[starts[index] : ends[index]],
            )
            for key, column in (("SOURCE", rows.source), ("SUBARRAY", rows.subarray), ("FREQ ID", rows.setup_number)):
                if flag.get(key, 0) > 0 and (key != "SOURCE" or self._by_source):
                    hit = hit[column[hit] == flag[key]]
            ends_named = np.sort(flag["ANTS"][flag["ANTS"] > 0])
            if len(ends_named) == 2:
                hit = hit[(np.sort(rows.numbers[hit], 1) == ends_named).all(1)]
            elif len(ends_named):
                hit = hit[(rows.numbers[hit] == ends_named).any(1)]
            ifs, channels = (slice(max(flag[k][0], 1) - 1, max(flag[k][1], 0) or None) for k in ("IFS", "CHANS"))
            good[hit, ifs, channels] &= ~self._products[index]


def _reference_mjd(hdus: fits.HDUList) -> int:
    """The day from which tables count time. Many writers cut RDATE to eight letters, and then DATE-OBS is that day."""
    for text in (str(hdus["AIPS AN"].header.get("RDATE")), str(hdus[0].header.get("DATE-OBS"))):
        if old := re.match(r"(\d\d)/(\d\d)/(\d\d)", text):
            text = f"{19 if old[3] > '50' else 20}{old[3]}{old[2]}{old[1]}"
        if found := re.match(r"(\d{4})-?(\d\d)-?(\d\d)", text):
            return (date(*map(int, found.groups())) - date(1858, 11, 17)).days
    raise LayoutError("neither RDATE nor DATE-OBS gives the day from which its FG table counts time. Export it again")
