"""The published result that a run finds in its folder, and whether the run goes on from that result's fit."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from uvmovie.errors import InputError
from uvmovie.presets import PRESETS
from uvmovie.storage import read_json, write_json
from uvmovie.workflow.folder import Ledger
from uvmovie.workflow.plan import Plan

RECORDS = "work/published.json"


def remember(plan: Plan, ledger: Ledger) -> None:
    """Before publishing. The record of the result that is there stays too, in case it is not replaced after all."""
    fit = {"campaign_file": plan.campaign_file, "member_files": plan.member_files}
    record = {"key": plan.key, "method": plan.method, "combine": plan.code["combine"], "epochs": plan.epoch_files}
    records = [record | {"fit": fit, "earlier": plan.earlier}, _published(plan, ledger)]
    write_json(plan.at(RECORDS), list(filter(None, records)))


def _published(plan: Plan, ledger: Ledger) -> dict[str, Any] | None:
    """A ledger has no key while a result is being put in place, and that is the latest one."""
    records = read_json(plan.at(RECORDS)) if plan.at(RECORDS).exists() else []
    return next((record for record in records if ledger.key in (record["key"], None)), None)


def continued(plan: Plan, ledger: Ledger) -> Plan:
    """The plan, with the saved fit that it goes on from if only epochs were added since that was published."""
    request, record = plan.request, _published(plan, ledger)
    if request.fresh or (record is None and (ledger.key == plan.key or "movie.h5" not in ledger.files)):
        return plan
    if record is None:
        why = "its saved fit is no longer under work/"
    elif record["method"] != plan.method or (request.freeze and record["combine"] != plan.code["combine"]):
        why = "it was made with other settings, or another preset, seed, device or version of uvmovie"
    elif not set(record["epochs"]) <= set(plan.epoch_files):
        why = "the files of one of its epochs have been changed, added to or left out"
    elif record["epochs"] == plan.epoch_files:
        return replace(plan, earlier=record["earlier"])
    elif plan.recipe.name not in PRESETS or not plan.recipe.rounds:
        why = f"a fit by the {plan.recipe.name} recipe cannot be continued"
    elif request.freeze and not all(Path(plan.out, name).exists() for name in ledger.files if name.endswith(".h5")):
        why = "one of its movie files is missing, which the command that made it would put back"
    else:
        return replace(plan, earlier=record["fit"] | {"frozen": request.freeze})
    return refuse(plan, why) if request.freeze else plan


def refuse(plan: Plan, why: str) -> NoReturn:
    raise InputError(
        f"{plan.out}: the published movie cannot be kept frozen, because {why}. "
        "Give another --out, or leave out --freeze to fit every frame anew."
    )
