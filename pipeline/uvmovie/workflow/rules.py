"""What the Snakefile asks of a plan, by way of the wildcard `campaign`: a campaign's folder, with its slash."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from uvmovie.errors import InputError, RunError
from uvmovie.storage import read_json
from uvmovie.values import listed
from uvmovie.workflow.batch import Batch, manifest_names, plan_batch
from uvmovie.workflow.plan import Plan, Request
from uvmovie.workflow.processes import run_job


class Campaigns:
    """Those that `uvmovie run` planned, or else those of `--configfile`, with the options given by `--config`."""

    def __init__(self, manifests: Sequence[Path], options: Mapping[str, Any]) -> None:
        self._batch, self._held, self._plans = None, ExitStack(), {}
        if "plans" in options:
            self.out, self._files = Path.cwd(), read_json(Path(options["plans"]))
            return
        try:
            self._batch = _plan(list(map(Path, manifests)), dict(options))
        except InputError as error:
            sys.exit(str(error))
        self._plans = dict(self._batch.plans)
        self.out, self._files = self._batch.out, {name: plan.file for name, plan in self._plans.items()}
        # Snakemake calls no handler when it has nothing to do.
        if all(plan.at(plan.published_file).exists() for plan in self._plans.values()):
            self.end("")

    def plan(self, campaign: str) -> Plan:
        """Loaded when it is needed, since a job on a cluster needs one plan of hundreds."""
        name = campaign.removesuffix("/")
        if name not in self._plans:
            self._plans[name] = Plan.load(self.out / name / self._files[name])
        return self._plans[name]

    def published(self, wildcards: Any) -> list[str]:
        return [str(Path(name, self.plan(name).published_file)) for name in self._files]

    def files(self, of: Callable[[Plan], Any]) -> Callable[[Any], list[str]]:
        return lambda wildcards: [wildcards.campaign + name for name in listed(of(self.plan(wildcards.campaign)))]

    def value(self, of: Callable[[Plan], int]) -> Callable[[Any], int]:
        return lambda wildcards: of(self.plan(wildcards.campaign))

    def run(self, stage: str, wildcards: Any) -> None:
        plan = self.plan(wildcards.campaign)
        part = [wildcards.member] if stage == "fit" else []
        if stage == "ingest":
            part = [[Path(receipt).stem for receipt in plan.ingest_jobs].index(wildcards.epochs)]
        run_job(plan.at(plan.file), stage, *part)

    def begin(self) -> None:
        """Under `uvmovie run`, that process holds the locks and writes the index."""
        try:
            if self._batch:
                self._held.enter_context(self._batch.running())
        except InputError as error:
            sys.exit(str(error))

    def end(self, log: Any) -> None:
        try:
            with self._held:
                if self._batch:
                    self._batch.conclude(Path(listed(log)[0]))
                    self._batch.raise_failures()
        except (InputError, RunError) as error:
            sys.exit(str(error))


def _plan(manifests: list[Path], options: dict[str, Any]) -> Batch:
    if not manifests:
        raise InputError("Give a manifest: snakemake --cores 2 --configfile CAMPAIGN.yaml")
    usual = Path("results", manifest_names(manifests)[0] if len(manifests) == 1 else "all")
    out = Path(str(options.pop("out", usual))).expanduser()
    if unknown := set(options) - {"preset", "seed", "device", "data_dir", "fresh", "freeze"}:
        raise InputError(
            f"--config has no key {min(unknown)}. Its keys are out, preset, seed, device, data_dir, fresh and freeze."
        )
    return plan_batch(manifests, out, Request.of_options(**options), {})
