"""Time and memory against frames, pixels and visibilities; ingest of a large file; and daily use of a result.

python benchmarks/scaling.py OUT [--parts growth ingest use]
python benchmarks/scaling.py OUT --parts size sources epoch [--preset default --epochs 10 100 --sources 20]
"""

import argparse
import contextlib
import io
import time
from pathlib import Path

import numpy as np
from astropy.io import fits

import monitoring
from harness import SHARED, head, row, run, timed
from uvmovie.campaign.ingest import ingest_epoch
from uvmovie.campaign.manifest import parse_manifest
from uvmovie.simulation.arrays import ARRAYS, SCAN_INTERVAL_DAYS
from uvmovie.simulation.observe import draw_sky, observe, write_campaign

SIZES = [(60, 64, 1), (600, 64, 1), (60, 256, 1), (60, 64, 10), (600, 256, 1)]
USUAL_FILE = SHARED / "data/txs0506/0506+056.u.2009_01_07.uvf"
INGEST = """import sys, pathlib
from uvmovie.campaign import ingest, manifest
ingest.ingest_epoch([pathlib.Path(sys.argv[1])], manifest.parse_manifest({"files": "x"}, "x"))"""


def growth(out: Path) -> None:
    head("frames", "pixels", "visibilities", "quick (s)", "peak (MB)")
    for frames, pixels, density in SIZES:
        folder, random = out / f"{frames}-{pixels}-{density}", np.random.default_rng(0)
        data = ARRAYS["eht2017"].coverage(np.arange(float(frames)), SCAN_INTERVAL_DAYS / density)
        grid, movie = draw_sky("black-hole", data.uv_distance.max(), np.linspace(0, 1, frames), 0.6, random)
        manifest = write_campaign(folder / "data", observe(data, grid, movie, 0, random), grid, movie, False)
        manifest.write_text(manifest.read_text().replace(f"pixels: {grid.pixels}", f"pixels: {pixels}"))
        cost = run([manifest], folder / "out", "quick")
        row(frames, pixels, len(data), cost.seconds, round(cost.peak_mb))


def ingest(out: Path) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        import ehtim

        def theirs() -> None:
            observation = ehtim.obsdata.load_uvfits(str(USUAL_FILE))
            observation.add_scans()
            observation.avg_coherent(0, scan_avg=True)

        seconds = []
        for job in (theirs, lambda: ingest_epoch([USUAL_FILE], parse_manifest({"files": "x"}, "x"))) * 2:
            start = time.perf_counter()
            job()
            seconds.append(time.perf_counter() - start)
    head("job", "seconds", "peak (MB)")
    row("4 MB file, ehtim", seconds[2], "")
    row("4 MB file, uvmovie", seconds[3], "")
    large = _enlarged(out / "large.uvfits", 2 * 10**9)
    cost = timed("-c", INGEST, large)
    row(f"{large.stat().st_size / 1e9:.1f} GB file", cost.seconds, round(cost.peak_mb))
    large.unlink()


def _enlarged(path: Path, size: int) -> Path:
    """The usual file with its rows repeated."""
    with fits.open(USUAL_FILE) as hdus:
        header, info, length = hdus[0].header.copy(), hdus[0].fileinfo(), hdus[0].size
    content, copies = USUAL_FILE.read_bytes(), size // length + 1
    header["GCOUNT"] *= copies
    with path.open("wb") as file:
        file.write(header.tostring().encode())
        for _ in range(copies):
            file.write(content[info["datLoc"] :][:length])
        file.write(bytes(-length * copies % 2880) + content[info["datLoc"] + info["datSpan"] :])
    return path


def use(manifest: Path, result: Path, preset: str) -> None:
    head("job", "seconds")
    opened = f"import uvmovie; r = uvmovie.open({str(result)!r}); "
    for name, code in {
        "open": "",
        "one frame": "r.frames[5].compute()",
        "ring table": "r.ring",
        "blur all": "r.blurred().compute()",
    }.items():
        row(name, timed("-c", opened + code).seconds)
    row("run again, nothing changed", run([manifest], result, preset).seconds)
    row("render the video", timed("-m", "uvmovie", "render", result, "--video-only", "--cmap", "magma").seconds)
    row("render everything", timed("-m", "uvmovie", "render", result).seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parts = ["growth", "ingest", "use", "size", "sources", "epoch"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts[:3])
    parser.add_argument("--preset", default="default", help="for size, sources and epoch")
    parser.add_argument("--epochs", nargs="+", type=int, default=[10, 100])
    parser.add_argument("--sources", type=int, default=20)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    if "growth" in args.parts:
        growth(args.out)
    if "ingest" in args.parts:
        ingest(args.out)
    if "size" in args.parts:
        monitoring.size(args.out, args.preset, args.epochs)
    if "sources" in args.parts:
        monitoring.sources(args.out, args.preset, args.sources)
    if "epoch" in args.parts:
        monitoring.one_more_epoch(args.out, args.preset)
    if "use" in args.parts:
        row("demo", timed("-m", "uvmovie", "demo", "--device", "cpu", "--out", args.out / "demo").seconds)
        use(args.out / "demo/simulation/campaign.yaml", args.out / "demo", "default")
        use(args.out / "600-256-1/data/campaign.yaml", args.out / "600-256-1/out", "quick")
