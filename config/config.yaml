# The demo: simulated heads, with nothing to download. README.md, beside this file, lists every setting.
format: 1
seed: 0
device: auto # cpu, cuda, or auto for a GPU if there is one
robustness: true # also score each method with a misleading, misplaced or missing MR

# Measured scans are rows of scans.tsv. Those with a split are sampled like this:
measured:
  levels: [10%] # as prompts (30M) or as a fraction
  realisations: 2
  draw: thinning # or bootstrap
  reference: held-out # or whole-scan

# Methods learn from these heads unless a measured scan has the split "train".
phantoms:
  train: 3
  validation: 1
  test: 1 # 0 if you want only your own scans
  counts: [30M]
  realisations: 2

# With measured listmode these are made by the default method, and with phantoms alone by OSEM.
reconstructions:
  plain: { iterations: 7, subsets: 14, psf_mm: 2.5 }
  psf: { iterations: 21, subsets: 14, psf_mm: 4.5 }

# `lowpet methods` lists the methods and their settings.
methods:
  keepnet: {} # comes trained; the others learn first, so remove them if you do not want to compare
  gaussian: {}
  nlm: {}
  micronet: { steps: 600, minutes: 4 }
