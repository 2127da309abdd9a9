"""The frames and the grid that several observing bands share."""

from dataclasses import replace

import numpy as np
import pytest

from uvmovie.campaign.assemble import choose_grid, join_epochs, usual_field
from uvmovie.campaign.manifest import parse_manifest
from uvmovie.errors import InputError
from uvmovie.simulation.arrays import ARRAYS


@pytest.mark.parametrize(
    ("days", "ghz", "frames"),
    [
        ((0, 1, 60, 62, 120), (15, 43, 43, 15, 43), (0, 0, 1, 1, 2)),
        ((0, 30, 60, 90), (15, 43, 15, 43), (0, 1, 2, 3)),
        ((0, 1, 2, 100, 200, 201, 300), (15, 43, 15, 15, 15, 43, 15), (0, 0, 1, 2, 3, 3, 4)),
    ],
    ids=["days apart", "in turn", "one band twice"],
)
def test_bands_share_a_frame_when_they_share_a_date(days, ghz, frames):
    epochs = [
        replace(ARRAYS["vlba"], frequency_hz=1e9 * own).coverage(np.array([day]), 0.1)
        for day, own in zip(days, ghz, strict=True)
    ]
    data = join_epochs([replace(epoch, band=epoch.band + k) for k, epoch in enumerate(epochs)], "epoch")
    for epoch, (own, frame) in enumerate(zip(ghz, frames, strict=True)):
        rows = data.epoch == epoch
        assert set(data.frame[rows]) == {frame} and set(data.observing_band[rows]) == {int(own == 43)}
    assert (np.diff(data.observing_band * len(days) + data.frame) >= 0).all()


def test_the_field_suits_the_lowest_band_and_the_pixels_the_highest():
    low, high = (replace(ARRAYS["vlba"], frequency_hz=hz).coverage(np.zeros(1), 0.1) for hz in (5e9, 20e9))
    data, manifest = join_epochs([low, replace(high, band=high.band + 1)], "epoch"), parse_manifest({"files": "x"}, "m")
    assert usual_field(data) == usual_field(low)
    grid = choose_grid(data, manifest, "m", usual_field(data))[0]
    assert grid.pixel_rad < 1 / (8 * high.uv_distance.max())
    with pytest.raises(InputError, match="Leave out the lowest or the highest band"):
        choose_grid(data, manifest, "m", (60 / low.uv_distance.max(), "a long jet"))
