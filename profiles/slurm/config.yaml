# lowpet run --profile profiles/slurm
executor: slurm
jobs: 100 # submissions at a time
cores: 8 # the most that one submission asks for
retries: 2 # each attempt asks for more memory and time
keep-going: true
latency-wait: 60

# squeue works on every cluster; sacct needs an accounting database.
slurm-status-command: squeue

# Most jobs take seconds, so one submission holds several. Rules that use a GPU share none with rules that do not.
groups:
  phantom: phantoms
  noise_free: noise_free
  simulate: counts
  histogram: counts
  reconstruct: reconstructions
  reconstruct_method: guided
  tune: tuning
  denoise: denoising
  score: scoring
  figure: figures
group-components:
  phantoms: 10
  noise_free: 10
  counts: 10
  reconstructions: 10
  guided: 4
  tuning: 4
  denoising: 30
  scoring: 10
  figures: 20
# Jobs that use a GPU go to the default partition if that has any, and else to those that do.
# Set these if your site needs them:
# default-resources:
#   slurm_account: myproject
#   slurm_partition: compute
# set-resources:
#   train: { slurm_partition: long-gpu }
