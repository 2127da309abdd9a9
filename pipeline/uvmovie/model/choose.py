"""The one place where a model is put together from the data and the manifest."""

import numpy as np

from uvmovie.campaign.manifest import Manifest
from uvmovie.campaign.observation import Observation
from uvmovie.model.gains import Gains
from uvmovie.model.instrument import Instrument
from uvmovie.model.noise import Noise
from uvmovie.model.posterior import Model
from uvmovie.model.sky import LOOSELY, MOST_UNSEEN, Anchor, Flux, Sky
from uvops.grid import Grid
from uvops.mesh import Mesh
from uvops.scattering import SGRA, sgra_size_rad

SEEN_SHARES = (0.35, 0.55)


def choose_model(data: Observation, manifest: Manifest, grid: Grid) -> Model:
    """What is believed before any fit. Whatever the manifest leaves open is learned later."""
    calibrated = manifest.calibration == "calibrated"
    anchor = None if calibrated else Anchor(np.zeros(2), LOOSELY)
    sky = Sky(Mesh.uniform(grid, grid.pixels), _flux(data, manifest), anchor)
    widths = [manifest.gain_priors.get(name, manifest.gain_priors.get("DEFAULT", np.nan)) for name in data.stations]
    instrument = Instrument(None if calibrated else Gains.unknown(data, np.array(widths)))
    if manifest.scattering == "sgra":
        flux = np.quantile(np.abs(data.vis), 0.98) if data.zero_spacing is None else data.zero_spacing.mean()
        noise = SGRA.refractive_noise(data.uv, data.frequency_hz, flux, sgra_size_rad(data.frequency_hz.mean()))
        instrument = Instrument(instrument.gains, SGRA.blur(data.uv, data.frequency_hz), noise)
    given = manifest.systematic_noise
    return Model(sky, instrument, (Noise() if given is None else Noise(given, None)).without_spikes(data))


def _flux(data: Observation, manifest: Manifest) -> Flux:
    compact, total = manifest.compact_flux, data.zero_spacing
    if isinstance(compact, float):
        return Flux(compact, np.full(data.shape, compact), float(total is not None))
    if total is None:
        brightest = [np.quantile(np.abs(data.vis[data.band == band]), 0.97) for band in range(data.shape[0])]
        return Flux(data.shortest_amplitude, most_jy=MOST_UNSEEN * np.array(brightest))
    whole, seen = float(total.mean()), data.shortest_amplitude
    if compact is not None:
        return Flux(whole, total if compact == "light curve" else None)
    # No data can tell flux outside the field from a smooth glow inside it. The more of the flux is gone by the
    # shortest baseline between sites, the more is taken to lie outside.
    extended = float(np.interp(seen / whole, SEEN_SHARES, (1, 0)))
    return Flux(whole + extended * (1.4 * seen - whole), None, extended)
