# Snakemake reads this by itself.
keep-going: true
scheduler: greedy
# Each job starts a process of its own, so its rule needs only a thread.
force-use-threads: true
# An output's name says all that shaped it, and it appears only once it is whole.
rerun-triggers: [mtime]
drop-metadata: true
ignore-incomplete: true
# Snakemake's lock would outlive a killed run, so the folder's lock stands in for it.
nolock: true
