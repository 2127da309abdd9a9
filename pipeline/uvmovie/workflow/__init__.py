"""Planning a run, driving Snakemake, and the thin stages that its rules call."""
