"""Fitting on a dask.distributed cluster, through the jobs that Snakemake runs. It then finds their files made."""

from collections.abc import Sequence
from typing import Any

from uvmovie.workflow.plan import Plan
from uvmovie.workflow.processes import run_job


def _assemble(plan: Plan) -> Plan:
    if not all(plan.at(name).exists() for name in (*plan.ingest_jobs, plan.campaign_file)):
        run_job(plan.at(plan.file), "ingest")
        run_job(plan.at(plan.file), "operators")
    return plan


def _fit(plan: Plan, index: int) -> None:
    """dask runs this again if a worker is lost; it then resumes from its checkpoint, or finds itself done."""
    if not plan.at(plan.member_file(index)).exists():
        run_job(plan.at(plan.file), "fit", index)


def fit_on(client: Any, plans: Sequence[Plan]) -> list[BaseException | None]:
    """What went wrong with each plan, if anything."""
    fits = []
    for plan in plans:
        ready = client.submit(_assemble, plan, pure=False)
        fits.append([client.submit(_fit, ready, index, pure=False) for index in range(len(plan.member_files))])
    return [next(iter([error for fit in own if (error := fit.exception())]), None) for own in fits]
