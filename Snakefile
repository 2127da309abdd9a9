"""snakemake --cores N --configfile A.yaml [B.yaml ...] [--config out=DIR preset=quick seed=1 device=cpu data_dir=DIR]
    [--config ... fresh=true | freeze=true]

Every output is named by a hash of the data, settings and code that shape it, so a change asks for a new file.
Results are staged under work/, and only `publish` touches what users see.
"""

from uvmovie.workflow.rules import Campaigns

campaigns = Campaigns(workflow.config_settings.configfiles, workflow.config_settings.config)
memory = campaigns.value(lambda plan: plan.memory_mb())

workdir: campaigns.out
wildcard_constraints: campaign=r"([^/]+/)?", key="[0-9a-f]+", epochs="[0-9a-f]+", member=r"\d+"
localrules: publish
onstart: campaigns.begin()
onsuccess: campaigns.end(log)
onerror: campaigns.end(log)

rule all:
    input: campaigns.published

rule ingest:
    output: "{campaign}work/epochs/{epochs}.json"
    resources: mem_mb=2000, runtime=60
    run: campaigns.run(rule, wildcards)

rule operators:
    input: campaigns.files(lambda plan: plan.ingest_jobs)
    output: "{campaign}work/campaign-{key}.h5"
    resources: mem_mb=3000, runtime=60
    run: campaigns.run(rule, wildcards)

rule fit:
    input: campaigns.files(lambda plan: plan.campaign_file)
    output: "{campaign}work/members/{key}-{member}.pt"
    resources: mem_mb=memory, runtime=1440, gpu=campaigns.value(lambda plan: plan.gpus)
    run: campaigns.run(rule, wildcards)

rule combine:
    input: campaigns.files(lambda plan: [plan.campaign_file, *plan.member_files])
    output: "{campaign}work/.staged/combine-{key}.json"
    resources: mem_mb=memory, runtime=60
    run: campaigns.run(rule, wildcards)

rule video:
    input: campaigns.files(lambda plan: plan.receipts["combine"])
    output: "{campaign}work/.staged/video-{key}.json"
    resources: mem_mb=memory, runtime=60
    run: campaigns.run(rule, wildcards)

rule report:
    input: campaigns.files(lambda plan: plan.receipts["combine"])
    output: "{campaign}work/.staged/report-{key}.json"
    resources: mem_mb=memory, runtime=60
    run: campaigns.run(rule, wildcards)

rule publish:
    input: campaigns.files(lambda plan: plan.receipts.values())
    output: "{campaign}work/.staged/publish-{key}.json"
    priority: 1
    run: campaigns.run(rule, wildcards)
