"""snakemake --cores N --configfile CAMPAIGN.yaml [--config out=DIR preset=quick seed=1 device=cpu data_dir=DIR]"""

import shutil
import threading

from uvmovie.workflow.folder import hold
from uvmovie.workflow.plan import plan_for_snakemake, stage

plan = plan_for_snakemake(config, workflow.config_settings.configfiles, workflow.config_settings.config)

# Files under work/ are named by a hash of all that shapes them, so a changed input or setting asks for a new
# file. The published files carry that hash in `params`, and are replaced only once their successors are whole.
workdir: plan.out


onstart:
    if "plan" not in config:
        hold(plan.out)
    # A killed run leaves Snakemake's copies of the published files behind, and they would be in its way.
    shutil.rmtree(".snakemake/backups", ignore_errors=True)


# The scheduler's last timer would keep the finished run waiting for a second or two.
onsuccess:
    for thread in threading.enumerate():
        if isinstance(thread, threading.Timer):
            thread.cancel()


rule all:
    input: "report.html", "movie.mp4", "frames", "dirty", plan.if_polarised("leakage.csv", "polarisation.png", "polarisation.csv")


rule ingest:
    output: plan.missing_epochs
    threads: 1
    resources: mem_mb=1000, runtime=60
    shell: stage("ingest", plan)


rule operators:
    input: plan.epoch_files
    output: plan.campaign_file
    threads: 1
    resources: mem_mb=2000, runtime=20
    shell: stage("operators", plan)


rule fit:
    input: plan.campaign_file
    output: plan.member_file("{member}")
    threads: 1
    resources: mem_mb=plan.memory_mb, runtime=1440, gpu=plan.gpus
    shell: stage("fit", plan) + " {wildcards.member}"


rule combine:
    input: plan.campaign_file, plan.member_files
    output:
        update("movie.h5"), update("fit.json"), update("gains.csv"), update(directory("selfcal")),
        *map(update, plan.if_polarised("leakage.csv"))
    params: key=plan.movie_key
    threads: 1
    resources: mem_mb=plan.memory_mb, runtime=60
    shell: stage("combine", plan)


rule video:
    input: "movie.h5"
    output: update("movie.mp4"), update(directory("frames")), update(directory("dirty"))
    params: key=plan.movie_key
    threads: 1
    resources: mem_mb=plan.memory_mb, runtime=60
    shell: stage("video", plan)


rule report:
    input: "movie.h5", "fit.json"
    output:
        update("report.html"), update("spacetime.png"), update("ring.csv"), update("measurements.json"),
        *map(update, plan.if_polarised("polarisation.png", "polarisation.csv"))
    params: key=plan.report_key
    threads: 1
    resources: mem_mb=plan.memory_mb, runtime=60
    shell: stage("report", plan)
