# Makes the shipped denoiser, and scores it on heads 11 to 20. resources/README.md is its model card.
# To ship the result, copy models/varied/new.safetensors to resources/keepnet.safetensors.
format: 1
title: Training and testing keepnet
results: results/workstation/keepnet
shared: results/workstation/shared
images: examples
robustness: true

phantoms:
  anatomy: synthseg
  train: 9
  test: 10
  varied: 27
  counts: [3M, 30M, 300M]
  realisations: 2

defaults: { levels: [3M, 30M] }
methods:
  new: { method: keepnet, weights: new, trained_at: varied, steps: 34000 }
  gaussian: { subjects: 1 }
  nlm: { subjects: 1, width: 7 }
  smoothing: { method: gaussian, fwhm_mm: [2.5, 3, 3.5, 4, 4.5, 5, 6, 7, 8] } # for each region's best width
