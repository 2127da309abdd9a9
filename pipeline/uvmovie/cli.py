"""The command line: parse, call, print. Each command imports what it needs when it runs."""

import gc
import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from uvmovie.errors import InputError, RunError

app = typer.Typer(
    help="Movies with error bars from radio interferometry.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
Out = Annotated[Path, typer.Option(help="A new or empty folder, or that of an earlier run.", show_default=False)]
Preset = Annotated[str, typer.Option(help="quick (no error bars), default, or paper (the published recipe).")]
Cores = Annotated[int | None, typer.Option(min=1, help="How many jobs run at once.", show_default="all")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same movie.")]
Device = Annotated[str, typer.Option(help="auto (CUDA if there is one), cpu, cuda or cuda:N.")]


@app.command()
def run(
    inputs: Annotated[
        list[Path],
        typer.Argument(help="Manifests, UVFITS files, a folder of many sources, or a name such as m87-2017."),
    ],
    out: Out,
    preset: Preset = "default",
    cores: Cores = None,
    seed: Seed = 0,
    device: Device = "auto",
    data_dir: Annotated[
        Path | None, typer.Option(help="A folder with the files that the manifest gives by URL.")
    ] = None,
    profile: Annotated[
        str | None, typer.Option(help="Send the jobs to a cluster: slurm, or a Snakemake profile's folder.")
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Fit every frame anew, and continue no saved fit.")] = False,
    freeze: Annotated[bool, typer.Option("--freeze", help="Keep the published frames exactly as they are.")] = False,
) -> None:
    """Image a campaign, or many. Running again redoes only what changed, and added epochs join the saved fit."""
    from uvmovie.api import execute
    from uvmovie.workflow.batch import plan_batch
    from uvmovie.workflow.plan import Request

    out = out.expanduser()
    batch = plan_batch(inputs, out, Request.of_options(preset, seed, device, data_dir, fresh=fresh, freeze=freeze), {})
    execute([batch], cores, profile, fork=True)
    if batch.is_lone:
        _print_outcome(out)
        return
    for name in sorted({*batch.plans, *batch.failures}):
        outcome = batch.failures.get(name) or json.loads((out / name / "fit.json").read_bytes())["verdict"]["headline"]
        print(f"{name}: {outcome}")
    print(f"The index is {out / 'index.html'}")
    batch.raise_failures()


def _print_outcome(out: Path) -> None:
    checks = json.loads((out / "fit.json").read_bytes())
    for choice in checks["choices"]:
        plain = isinstance(choice["value"], str | int | float)
        print(f"Chose {choice['key']}{' = ' + str(choice['value']) if plain else ''}: {choice['why']}.")
    for cure in checks["cures"]:
        print(cure)
    print(f"The report is {out / 'report.html'}")
    print(f"{checks['verdict']['headline']} Reduced chi-squared {checks['chi2']['judged']:.3g}.")
    for finding in checks["verdict"]["findings"]:
        print(f"- {finding['text']}")


@app.command()
def demo(out: Out, preset: Preset = "default", cores: Cores = None, seed: Seed = 0, device: Device = "auto") -> None:
    """Simulate an evolving black hole seen by the EHT, image it, and draw the result beside the truth."""
    from uvmovie.simulation.demo import run_demo

    scores = run_demo(out, preset, cores, seed, device)
    _print_outcome(out)
    print(f"PSNR {scores['psnr']:.1f} dB; the low-pass target has {scores['target_psnr']:.1f}. See {out / 'demo.png'}")


@app.command()
def inspect(
    files: list[Path],
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON list, with an entry for each file.")] = False,
    plot: Annotated[Path | None, typer.Option(help="Draw uv coverage and amplitudes into this picture.")] = None,
    source: Annotated[str | None, typer.Option(help="Which source of a multi-source file.")] = None,
) -> None:
    """Say what is in UVFITS files."""
    from uvmovie.inspection import describe, inspect_file, plot_coverage
    from uvmovie.workflow.folder import plot_file

    with plot_file(plot, "coverage-plot", files) as picture:
        looks = [inspect_file(path, source) for path in files]
        if picture is not None:
            plot_coverage(picture, looks)
    print(
        json.dumps([facts for facts, _ in looks], indent=1) if as_json else "\n\n".join(describe(f) for f, _ in looks)
    )


@app.command()
def render(
    folder: Annotated[Path, typer.Argument(help="The folder of a finished run.")],
    cmap: Annotated[str, typer.Option(help="A matplotlib colour map.")] = "afmhot",
    stretch: Annotated[str, typer.Option(help="auto, linear, sqrt or log.")] = "auto",
    beam: Annotated[str, typer.Option(help="Blur with: auto, none, fitted, or a FWHM such as '20 uas'.")] = "auto",
    fps: Annotated[float | None, typer.Option(min=0.1, max=120, help="Frames a second.")] = None,
    smooth: Annotated[
        float | None, typer.Option(min=0.1, max=600, help="Interpolate evenly in real time, over this many seconds.")
    ] = None,
    beside: Annotated[list[str] | None, typer.Option(help="Add a panel to the video: dirty or spread.")] = None,
    gif: Annotated[bool, typer.Option("--gif", help="Write movie.gif in place of movie.mp4.")] = False,
    video_only: Annotated[
        bool, typer.Option("--video-only", help="Leave the frames and the report as they are.")
    ] = False,
    out: Annotated[Path | None, typer.Option(help="A new or empty folder.", show_default="the movie's")] = None,
) -> None:
    """Remake the video and figures, with no refit."""
    from uvmovie.products.style import Style
    from uvmovie.workflow.drawing import redraw

    print(redraw(folder, Style(cmap, stretch.lower(), beam.lower()), fps, smooth, beside or [], gif, video_only, out))


@app.command()
def simulate(
    sky: Annotated[
        str, typer.Argument(help="A movie in ehtim's HDF5 layout, or a sky such as black-hole, jet or jet-bands.")
    ],
    out: Out,
    like: Annotated[
        list[Path] | None, typer.Option(help="Take coverage and noise from this UVFITS file, glob or manifest.")
    ] = None,
    array: Annotated[str | None, typer.Option(help="eht2017, eht2022 or vlba.", show_default="suits the sky")] = None,
    frames: Annotated[int | None, typer.Option(min=1, help="Epochs of a named array.", show_default="20")] = None,
    gains: Annotated[
        float, typer.Option(min=0, max=1, help="Amplitude errors, with random phases; 0 for calibrated data.")
    ] = 0.1,
    seed: Seed = 0,
) -> None:
    """Observe a known movie, to find out whether such data could show what you claim."""
    from uvmovie.simulation.observe import simulate as observe

    print(observe(sky, out, like=like, array=array, frames=frames, gains=gains, seed=seed))


@app.command()
def compare(
    truth: Annotated[Path, typer.Argument(help="The true movie, or the folder of a simulation.")],
    result: Annotated[Path, typer.Argument(help="The folder of a finished run.")],
    plot: Annotated[Path | None, typer.Option(help="Draw the two side by side into this picture.")] = None,
) -> None:
    """Score a result against the true movie, as JSON."""
    from uvmovie.simulation.compare import compare as score

    print(json.dumps(score(truth, result, plot), indent=1))


@app.command()
def experiment(
    name: Annotated[
        str,
        typer.Argument(
            help="model-selection, denoising, phase-retrieval, black-hole, "
            "conditions, mri, mri-noise, inpainting or ct."
        ),
    ],
    out: Out,
    images: Annotated[
        Path | None, typer.Option(exists=True, help="Your own folder of pictures, NIfTI or DICOM files, or one volume.")
    ] = None,
    published_size: Annotated[
        bool, typer.Option("--published-size", help="The papers' image and network sizes, which take hours.")
    ] = False,
    effort: Annotated[float, typer.Option(min=0.001, help="Multiplies the number of training steps.")] = 1.0,
    seed: Seed = 0,
) -> None:
    """Repeat an experiment of the two papers on imaging without ground truth."""
    from uvmovie.experiments.runner import Job, run_experiment

    print(json.dumps(run_experiment(name, Job(out, images, published_size, effort, seed))))
    print(f"See {out / 'figure.png'}")


def main() -> None:
    # Collecting during the imports costs some tenths of a second.
    gc.set_threshold(100_000)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except (InputError, RunError) as error:
        sys.exit(" ".join(str(error).splitlines()))
    except OSError as error:
        sys.exit(f"{error.filename or 'A file'}: {error.strerror or error}. Give a place that can be written to.")
