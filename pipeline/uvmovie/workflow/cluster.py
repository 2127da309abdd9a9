"""Fitting on a dask.distributed cluster, through the stages that Snakemake runs. It then finds their files made."""

from collections.abc import Sequence
from typing import Any

from uvmovie.workflow.plan import Plan
from uvmovie.workflow.stages import run_stage


def _assemble(plan: Plan) -> Plan:
    if plan.missing_epochs or not plan.at(plan.campaign_file).exists():
        run_stage(plan, "ingest")
        run_stage(plan, "operators")
    return plan


def _fit(plan: Plan, index: int) -> None:
    """dask runs this again if a worker is lost; it then resumes from its checkpoint, or finds itself done."""
    if not plan.at(plan.member_file(index)).exists():
        run_stage(plan, "fit", index)


def fit_on(client: Any, plans: Sequence[Plan]) -> None:
    assembled = [client.submit(_assemble, plan, pure=False) for plan in plans]
    fits = [
        client.submit(_fit, ready, index, pure=False)
        for plan, ready in zip(plans, assembled, strict=True)
        for index in range(len(plan.member_files))
    ]
    client.gather(fits)
