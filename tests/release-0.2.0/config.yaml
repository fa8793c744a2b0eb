format: 1
title: A study of 0.2.0
seed: 3
device: cpu
results: out
images: all
derivative: false
measured:
  levels: [25%, 3M]
  draw: bootstrap
  reference: whole-scan
  voxel_mm: 4
  calibration_factor: 1.05
  register_mr: false
phantoms:
  anatomy: mni152
  tracer: fdg
  scanner: { radius_mm: 200, rings: 12, ring_pitch_mm: 10, crystals: 96, timing_ps: 400 }
  train: 1
  validation: 1
  test: 1
  counts: [2M]
  realisations: 1
  hot_lesions: 2
  cold_lesions: 1
reconstructions:
  plain: { method: osem, iterations: 2, subsets: 4, psf_mm: 2.5, keep: [1] }
  psf: { iterations: 1, subsets: 4 }
defaults: { steps: 1000 }
methods:
  tuned: { method: keepnet, weights: fine-tuned, uncertainty: true }
  smooth: { method: gaussian, fwhm_mm: [6, 9] }
  gaussian: {}
  bowsher: { method: mapem-bowsher, beta: 1, iterations: 1, subsets: 4 }
size: quick
sizes:
  quick: { defaults: { steps: 6 } }
  full:
