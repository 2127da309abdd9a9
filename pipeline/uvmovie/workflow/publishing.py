"""The stage `publish`: a run's staged files take the place of the last run's, all together."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from uvmovie.errors import InputError
from uvmovie.storage import read_json, sha256, write_json
from uvmovie.workflow.earlier import remember
from uvmovie.workflow.folder import Folder
from uvmovie.workflow.plan import MANIFEST_FILE, STAGED, Plan
from uvmovie.workflow.progress import Report


def folder_of(plan: Plan) -> Folder:
    return Folder(Path(plan.out), plan.request.kind, plan.inputs)


def is_published(plan: Plan) -> bool:
    return folder_of(plan).holds(plan.key)


def _kept(plan: Plan) -> list[str]:
    """The folder's own manifest stays if it is the one that is run. Any other would not describe the movie."""
    runs_it = plan.manifest_path and Path(plan.manifest_path).resolve() == Path(plan.out, MANIFEST_FILE).resolve()
    return [MANIFEST_FILE] if runs_it and not plan.request.amended else []


def admit(plan: Plan) -> None:
    """Claim the folder, and refuse now if the run could not be published there."""
    folder = folder_of(plan)
    folder.claim(beside=["simulation"] if plan.request.kind == "run" else [])
    try:
        folder.check([MANIFEST_FILE], _kept(plan))
    except InputError:
        path = folder.path / MANIFEST_FILE
        raise InputError(
            f"{path}: this manifest is yours, and would not describe the new movie beside it. "
            "Run it as it stands, move it away, or give another --out."
        ) from None
    if not folder.holds(plan.key):
        if folder.ledger.key != plan.key:
            folder.check(keep=_kept(plan))
        plan.at(plan.published_file).unlink(missing_ok=True)
        for receipt in (*plan.ingest_jobs, *plan.receipts.values()):
            _withdraw_if_broken(plan.at(receipt))


def write_receipt(receipt: Path, files: Iterable[Path]) -> None:
    write_json(receipt, {path.relative_to(receipt.parent).as_posix(): sha256(path) for path in files})


def _withdraw_if_broken(receipt: Path) -> None:
    """A staged file is a hard link to the published one, so it changes if that is edited in place."""
    listed = read_json(receipt) if receipt.exists() else {}
    if not all((path := receipt.parent / name).exists() and sha256(path) == digest for name, digest in listed.items()):
        receipt.unlink()


def publish(plan: Plan, report: Report) -> None:
    staged = plan.at(STAGED)
    names = [name for receipt in plan.receipts.values() for name in read_json(plan.at(receipt))]
    remember(plan, folder_of(plan).ledger)
    folder_of(plan).publish({name.partition("/")[2]: staged / name for name in names}, plan.key, _kept(plan))
    current = {Path(receipt).stem for receipt in plan.receipts.values()}
    for path in staged.iterdir():
        if path.stem not in current:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    write_json(plan.at(plan.published_file), plan.key)
