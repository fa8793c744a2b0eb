# Snakemake uses this for every run, also beside --profile profiles/slurm.

# Code is tracked by its meaning, through each rule's parameters. Snakemake's own trigger goes by file times.
rerun-triggers: [mtime, params, input]
rerun-incomplete: true

# The other scheduler spends longer planning a large study than these short jobs take.
scheduler: greedy

# One job at a time on a workstation's GPU, and one GPU for each cluster submission.
resources: [gpu=1]
set-resource-scopes: [gpu=local]
