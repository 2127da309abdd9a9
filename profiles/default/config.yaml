# Snakemake reads this by itself. Its own lock would outlive a killed run, so the folder's lock stands in for it.
nolock: true
rerun-incomplete: true
rerun-triggers: [mtime, params]
