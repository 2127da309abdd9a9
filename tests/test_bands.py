"""Which epochs of several observing bands share a frame."""

from dataclasses import replace

import numpy as np
import pytest

from uvmovie.campaign.assemble import join_epochs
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
