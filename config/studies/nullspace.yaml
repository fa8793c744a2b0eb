# Chapter 4 of the thesis: resolution recovery in the blur's null space. docs/thesis.md has the results.
format: 1
title: Null-space networks for resolution recovery
size: workstation # or quick, or published: --config size=quick
results: results/workstation/nullspace
shared: results/workstation/shared
images: examples

phantoms:
  anatomy: synthseg
  train: 9
  test: 10
  counts: [30M, 300M]
  realisations: 2
  noise_free_iterations: 100
measured:
  levels: [10%, 50%]

# Both networks learn from noise-free images only, and then also meet noisy ones.
defaults: { trained_at: noise-free, steps: 2000, patch: 32, batch: 1, bfloat16: true, conserve_mm: 0 }

methods:
  nullspace: {}
  nullspace-twin: {}
  richardson-lucy: { iterations: 10 }

sizes:
  quick:
    results: results/quick/nullspace
    shared: results/quick/shared
    phantoms: { train: 1, test: 1, noise_free_iterations: 10 }
    reconstructions:
      plain: { iterations: 2 }
      psf: { iterations: 3 }
    defaults: { steps: 12 }
    methods:
      nullspace: { iterations: 10 }
  workstation: {}
  published:
    results: results/published/nullspace
    shared: results/published/shared
    phantoms: { realisations: 10 }
    measured: { realisations: 10, draw: bootstrap, reference: whole-scan }
    reconstructions:
      plain: { method: mlem, iterations: 100 }
      psf: { method: mlem, iterations: 300 }
    defaults: { steps: 200000, patience: 19000, patch: null, schedule: published }
