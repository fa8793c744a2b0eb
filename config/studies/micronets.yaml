# Chapter 3 of the thesis: 3D micro-networks against filters and U-nets. docs/thesis.md has the results.
format: 1
title: Micro-networks for low-count PET
size: workstation # or quick, or published: --config size=quick
results: results/workstation/micronets
shared: results/workstation/shared
images: examples

phantoms:
  anatomy: synthseg
  train: 1
  test: 10
  counts: [3M, 30M, 300M]
  realisations: 2
  target: full-count
  references: [truth, full-count]
measured:
  levels: [3M, 30M]
reconstructions:
  plain: { keep: [1, 2, 3, 5, 7] }
  psf: { keep: [1, 2, 4, 8, 14, 21] }

# As in the thesis, networks see both reconstructions, and their output is left as it is.
defaults: { levels: [3M, 30M], steps: 2000, patch: 24, batch: 4, bfloat16: true, conserve_mm: 0, single_image_share: 0, nlm_omega: 0.2 }

methods:
  gaussian: {}
  gaussian-psf: { method: gaussian, input: psf }
  nlm: { levels: 30M }
  nlm-7: { method: nlm, width: 7, levels: 3M }
  nlm-psf: { method: nlm, input: psf, levels: 30M }
  tv: {}
  micronet: {}
  micronet-truth: { method: micronet, target: truth }
  micronet-preliminary: { target: truth, levels: 30M }
  micronet-product: { levels: 30M }
  micronet-wide: { levels: 30M }
  unet-a: { patch: 32, batch: 2, levels: 30M }
  unet-b: { patch: 32, batch: 2, target: truth, levels: 3M }
  micronet-l1: { method: micronet, loss: l1, levels: 30M }
  micronet-gradient: { method: micronet, gradient_weight: 5.0e-5, target: truth, levels: 3M }
  micronet-adversarial: { method: micronet, adversary_weight: 0.01, target: truth, levels: 3M }
  micronet-both: { method: micronet, gradient_weight: 5.0e-5, adversary_weight: 0.01, target: truth, levels: 3M }

  # Sweeps: each list makes one entry for each value.
  smoothing: { method: gaussian, fwhm_mm: [2, 3, 4.5, 7, 12] }
  guidance: { method: nlm, omega: [0.05, 0.15, 0.5, 2] }
  depth: { method: micronet, depth: [1, 2, 5], levels: 3M }
  width: { method: micronet, width: [2, 8], levels: 3M }
  realisations: { method: micronet, realisations: [1, 3], levels: 30M }
  rate: { method: micronet, learning_rate: [0.001, 0.1], levels: 30M }
  ablation: { method: micronet, without: [mr+nlm, psf+nlm, nlm], levels: 30M }

sizes:
  quick:
    results: results/quick/micronets
    shared: results/quick/shared
    phantoms: { test: 1 }
    reconstructions:
      plain: { iterations: 2, keep: [1, 2] }
      psf: { iterations: 3, keep: [1, 3] }
    defaults: { steps: 12 }
    methods:
      smoothing: { fwhm_mm: [3, 7] }
      guidance: { omega: [0.15, 2] }
      depth: { depth: [2] }
      width: { width: [8] }
      realisations: { realisations: [1] }
      rate: { learning_rate: [0.001] }
      ablation: { without: [mr+nlm] }
  workstation: {}
  published:
    results: results/published/micronets
    shared: results/published/shared
    phantoms: { realisations: 10 }
    measured: { realisations: 10, draw: bootstrap, reference: whole-scan }
    reconstructions:
      plain: { method: mlem, iterations: 100, keep: [5, 10, 20, 30, 50, 70, 100] }
      psf: { method: mlem, iterations: 300, keep: [10, 20, 50, 100, 150, 200, 300] }
    defaults: { realisations: 2, steps: 100000, patience: 10000, patch: null, schedule: published }
    methods:
      nlm-psf: { levels: [3M, 30M] }
      micronet-preliminary: { levels: [3M, 30M] }
      micronet-product: { levels: [3M, 30M] }
      micronet-wide: { levels: [3M, 30M] }
      unet-a: { patch: null, learning_rate: 0.01, levels: [3M, 30M] }
      unet-b: { patch: null, learning_rate: 0.01, levels: [3M, 30M] }
      micronet-l1: { levels: [3M, 30M] }
      micronet-gradient: { steps: 6000, levels: [3M, 30M] }
      micronet-adversarial: { steps: 6000, levels: [3M, 30M] }
      micronet-both: { steps: 6000, levels: [3M, 30M] }
      smoothing: { fwhm_mm: [1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 20, 25] }
      guidance: { omega: [0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 1, 2, 5, 10] }
      depth: { depth: [1, 2, 3, 4, 5, 6], width: [1, 2, 4, 8, 16] }
      width: { depth: [2, 3, 4], width: [32, 64, 128, 256] }
      realisations: { realisations: [1, 2, 3], levels: [3M, 30M] }
      rate: { learning_rate: [0.0001, 0.001, 0.01, 0.1] }
      ablation: { without: [mr+nlm, psf+nlm, nlm, plain], levels: [3M, 30M] }
