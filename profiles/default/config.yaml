# Used unless another workflow profile is named, also beside --profile profiles/slurm.
cores: all
# Code is tracked by its meaning, through each rule's parameters. Snakemake's own trigger goes by file times.
rerun-triggers: [mtime, params, input]
rerun-incomplete: true
# The other scheduler spends longer planning a large study than these short jobs take.
scheduler: greedy
