# Chapter 5 of the thesis: sixteen 2D networks on the same data. docs/thesis.md has the results.
format: 1
title: Sixteen networks compared
size: workstation # or quick, or published: --config size=quick
results: results/workstation/comparison
shared: results/workstation/shared
images: examples

phantoms:
  anatomy: synthseg
  train: 9
  test: 10
  counts: [30M]
  realisations: 3
  target: full-count
  references: [truth, full-count]
measured:
  levels: [30M]
  realisations: 3

defaults: { steps: 2000, patch: 64, batch: 4, bfloat16: true, conserve_mm: 0, nlm_omega: 0.2 }

methods:
  gaussian: { realisations: 1 }
  nlm: { realisations: 1 }
  munet: {}
  munet-p: {}
  resunet-c: {}
  resunet-x: {}
  resugan-tv: {}
  la-ugan-ac: { patch: null, batch: 2 }
  cnn-1: {}
  cnn-2: {}
  cnn-3: {}
  cnn-4: {}
  rescnn-5: {}
  resucnn-5: {}
  resunet-5: {}
  cnn-7: {}
  ced-7: {}
  resunet-7: {}

  # Sweeps: each list makes one entry for each value.
  smoothing: { method: gaussian, fwhm_mm: [2, 3, 4.5, 7] }
  guidance: { method: nlm, omega: [0.05, 0.15, 1] }
  cnn-3-data: { method: cnn-3, subjects: [1, 3], realisations: 1 }
  resunet-7-data: { method: resunet-7, subjects: [1], realisations: 1 }
  cnn-3-again: { method: cnn-3, repeat: [1, 2] }

sizes:
  quick:
    results: results/quick/comparison
    shared: results/quick/shared
    phantoms: { train: 2, test: 1, realisations: 2 }
    reconstructions:
      plain: { iterations: 2 }
      psf: { iterations: 3 }
    defaults: { steps: 4 }
    methods:
      smoothing: { fwhm_mm: [3, 7] }
      guidance: { omega: [0.15, 1] }
      cnn-3-data: { subjects: [1] }
      cnn-3-again: { repeat: [1] }
  workstation: {}
  published:
    results: results/published/comparison
    shared: results/published/shared-osem
    measured: { draw: bootstrap, reference: whole-scan }
    # An epoch of 27 volumes is about 200 steps.
    defaults: { steps: 4000000, patience: 2000000, patch: null, batch: 16, schedule: published }
    methods:
      gaussian: { realisations: 3 }
      nlm: { realisations: 3 }
      resunet-c: { steps: 400000, patience: 40000 }
      resunet-x: { steps: 240000, patience: 240000 }
      resugan-tv: { steps: 400000, patience: 200000 }
      la-ugan-ac: { batch: 16, steps: 160000, patience: 200000 }
      smoothing: { fwhm_mm: [1, 2, 3, 4, 5, 6, 8, 12, 20, 50] }
      guidance: { omega: [0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 1, 2, 5, 10] }
      cnn-3-data: { subjects: [1, 2, 4], repeat: [1, 2, 3] }
      resunet-7-data: { subjects: [1, 2, 4], repeat: [1, 2, 3] }
      cnn-3-again: { repeat: [1, 2, 3, 4] }
      resunet-7-again: { method: resunet-7, repeat: [1, 2, 3, 4] }
