"""The prior's mean: a log image that says roughly where the light is. It follows the picture from round to round."""

import numpy as np
from scipy.ndimage import gaussian_filter, maximum_filter
from scipy.optimize import nnls

from uvmovie.campaign.observation import Array, Observation
from uvops.mesh import Mesh

# In a log image, a region that starts empty gets no gradient. This share of the flux, spread evenly, lets it fill.
FLOOR = 1e-4
DETECTED_SIGMAS = 4.0
# A core stands this many times above everything at this distance. A thin ring or a ridge never does.
CORE_CONTRAST, CORE_RADIUS_BEAMS = 2.0, 0.6
MOST_CORES = 12
# As a power of the detection, this keeps peaks of under about 25 sigma from being drawn as cores.
CORE_SURETY = 30
WIDEST_OCTAVE, WIDENING = 3, 1.7
NARROWEST_BEAMS = 0.12
# A blob's squared sigma, over the second moment of the light that it is fitted to.
EXTENT = 2.0
NEARBY_BEAMS = 4.0


def core_light(image: Array, beam_nodes: float) -> Array:
    """(n, n): Gaussians fitted to the spots that are smaller than the beam and stand above all around them.

    Each has a share of its spot's light, which rises from 0 with the spot's contrast.
    """
    soft, radius = gaussian_filter(image, 0.1 * beam_nodes), max(2.0, CORE_RADIUS_BEAMS * beam_nodes)
    steps = np.arange(-round(radius), round(radius) + 1)
    around = maximum_filter(soft, footprint=np.abs(np.hypot(steps[:, None], steps) - radius) < 0.6)
    shares = (1 - (CORE_CONTRAST * around / (soft + 1e-30)) ** 2).clip(0) * (soft == maximum_filter(soft, 3))
    shares *= image > 1e-6 * image.max()
    cores, nodes = np.zeros_like(image), np.indices(image.shape)
    for peak in np.argsort(-(shares * soft).ravel())[: min(MOST_CORES, np.count_nonzero(shares))]:
        apart = nodes - np.array(divmod(peak, len(image)))[:, None, None]
        cores += shares.flat[peak] * _fitted_gaussian(image, apart[0], apart[1], radius)
    return cores


def _fitted_gaussian(image: Array, down: Array, across: Array, radius: float) -> Array:
    """The Gaussian that is most like the image within `radius` of where `down` and `across` are zero."""
    near = np.hypot(down, across) <= radius
    terms = np.stack([down**0, down, across, down**2, down * across, across**2], -1)
    roots = image[near] / image[near].max() + 1e-3
    fitted = np.linalg.lstsq(terms[near] * roots[:, None], np.log(image[near] + 1e-30) * roots)[0]
    if fitted[3] > 0 or 4 * fitted[3] * fitted[5] < fitted[4] ** 2:
        return image * near
    logs = terms @ fitted - (np.hypot(down, across) / radius - 1).clip(0) ** 2 * 4
    spot = np.exp(logs - logs.max())
    return spot * (spot * image).sum() / (spot**2).sum()


def detection(image: Array, mesh: Mesh, beam_nodes: float, noise_jy: float) -> Array:
    """(n, n): near 1 where the flux within a beam is well over the noise, and near 0 where it is well under."""
    sigma = 0.5 * beam_nodes
    ratio = gaussian_filter(image * mesh.area, sigma) * 2 * np.pi * sigma**2 / (DETECTED_SIGMAS * noise_jy)
    return ratio**2 / (1 + ratio**2)


def mean_around(
    image: Array, mesh: Mesh, beam_nodes: float, detected: Array | float = 1.0, coarseness: float = 1.0
) -> Array:
    """High within about a beam of the detected light, and as sharp as `image` at its cores.

    Were the still to draw so sharp a peak, few data would not pay for it, and station gains would blunt it instead.
    `coarseness` is this band's beam over the finest band's.
    """
    cores = core_light(image, beam_nodes * coarseness) * detected**CORE_SURETY
    rest = np.maximum(image - cores, image**2 / (image + 10 * cores + 1e-30))
    soft = gaussian_filter(rest, 0.15 * beam_nodes)
    # What is faint beside its neighbours is drawn fainter still, or sidelobes would become part of the prior.
    nearby = gaussian_filter(maximum_filter(soft, 1 + 2 * round(NEARBY_BEAMS * beam_nodes)), 0.5 * beam_nodes)
    kept = rest * detected * (rest / (nearby + 1e-30)).clip(max=1) + 1e-12 * rest.max()
    body = _blurred(kept, mesh, 0.5 * beam_nodes * mesh.finest)
    body *= (rest * mesh.area).sum() / (body * mesh.area).sum()
    return _log_image(body + cores, mesh)


def shared_light(images: Array, detected: Array, opaque: Array, mesh: Mesh) -> Array:
    """The images (B, n, n) of several bands, made alike but for their flux wherever they are not `opaque` (n, n)."""
    logs, everywhere = np.log(images + 1e-30), (detected.prod(0) * (1 - opaque) + 1e-9) * mesh.area
    scales = np.log((images * everywhere).sum((1, 2), keepdims=True))
    common = np.average(logs - scales, 0, detected + 1e-3)
    return np.exp(opaque * logs + (1 - opaque) * (common + scales))


def _blurred(image: Array, mesh: Mesh, sigma_pixels: float) -> Array:
    """With a round kernel that widens as the nodes move apart, so that the mesh's rows and columns leave no streaks."""
    spacings = np.gradient(mesh.rows), np.gradient(mesh.columns)
    octaves = np.log2(np.maximum.outer(*spacings) / mesh.finest).clip(0, WIDEST_OCTAVE)
    body = np.zeros_like(image)
    for octave in range(WIDEST_OCTAVE + 1):
        kernels = []
        for nodes, widths in zip((mesh.rows, mesh.columns), spacings, strict=True):
            kernel = _blob(((nodes[:, None] - nodes) / (sigma_pixels * WIDENING**octave)) ** 2)
            kernels.append(kernel * widths / (widths @ kernel))
        body += kernels[0] @ (image * (1 - np.abs(octaves - octave)).clip(0)) @ kernels[1].T
    return body


def blob_mean(mesh: Mesh, sigma_rad: float, flux_jy: float, flatness: float = 1.0) -> Array:
    """A central blob. It is Gaussian, or flat-topped with the same half-power radius if `flatness` is over 1."""
    return _blob_image((mesh.places_rad**2).sum(2) / sigma_rad**2, mesh, flux_jy, flatness)


def blob_around(image: Array, mesh: Mesh, beam_rad: float, flatness: float) -> Array:
    """The elliptical blob that has the place and the extent of the lit part of `image`."""
    lit = image**2 / (image**2 + (0.2 * image.max()) ** 2) * mesh.area
    apart = mesh.places_rad - np.tensordot(lit, mesh.places_rad, 2) / lit.sum()
    moments = np.einsum("ij,ijk,ijl->kl", lit, apart, apart) / lit.sum()
    # A part of the source that the picture lacks should still find room.
    moments = 0.5 * moments + (0.25 * np.trace(moments) + (0.1 * beam_rad) ** 2) * np.eye(2)
    squares = (apart @ np.linalg.inv(EXTENT * moments) * apart).sum(2)
    return _blob_image(squares, mesh, (image * mesh.area).sum(), flatness)


def _blob_image(squares: Array, mesh: Mesh, flux_jy: float, flatness: float) -> Array:
    half_power = 2 * np.log(2)
    shape = _blob(half_power * (squares / half_power) ** flatness) + 1e-30
    return _log_image(shape * flux_jy / (shape * mesh.area).sum(), mesh)


def layered_mean(mesh: Mesh, data: Observation, flux_jy: float) -> Array:
    """Concentric Gaussians, whose amplitudes follow the data's out to the longest baseline."""
    rows = np.flatnonzero(~data.intra_site)
    bins = np.array_split(rows[np.argsort(data.uv_distance[rows])], min(len(rows), 16))
    distance, amplitudes = (
        np.array([np.median(v[part]) for part in bins]) for v in (data.uv_distance, np.abs(data.vis))
    )
    sigmas = np.geomspace(NARROWEST_BEAMS * data.beam_rad, 0.15 * mesh.grid.fov_rad, 6)
    shares = np.exp(-2 * (np.pi * np.outer(distance, sigmas)) ** 2) / amplitudes[:, None]
    fluxes = nnls(shares, np.ones(len(bins)))[0] + 0.02 * flux_jy
    return np.logaddexp.reduce([blob_mean(mesh, *layer) for layer in zip(sigmas, fluxes, strict=True)])


def rough_size_rad(data: Observation, flux_jy: float, fov_rad: float) -> float:
    """The sigma of the Gaussian whose amplitudes are nearest the data's."""
    rows = np.flatnonzero(~data.intra_site)
    sigmas, rows = np.geomspace(0.2 * data.beam_rad, 0.25 * fov_rad, 40), rows[:: len(rows) // 5000 + 1]
    models = flux_jy * np.exp(-2 * (np.pi * np.outer(sigmas, data.uv_distance[rows])) ** 2)
    return float(sigmas[np.abs(np.abs(data.vis[rows]) - models).sum(1).argmin()])


def _blob(squares: Array) -> Array:
    """A Gaussian with longer tails, at these squared distances in sigmas."""
    return (1 + squares / 30) ** -16


def _log_image(image: Array, mesh: Mesh) -> Array:
    # Cosine modes vary twice as much at the border, which would otherwise gather stray flux.
    down, across = (4 * (2 * nodes / nodes[-1] - 1) ** 12 for nodes in (mesh.rows, mesh.columns))
    return np.log(image + FLOOR * (image * mesh.area).sum() / mesh.area.sum()) - down[:, None] - across
