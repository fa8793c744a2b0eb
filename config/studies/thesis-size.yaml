# The thesis's simulation at its own size: 20 subjects, 3 count levels, 10 realisations and MLEM. It is for a cluster.
format: 1
results: results/thesis-size
phantoms:
  train: 1
  validation: 1
  test: 18
  counts: [3M, 30M, 300M]
  realisations: 10
  target: full-count
  references: [truth, full-count]
reconstructions:
  plain: { method: mlem, iterations: 100, psf_mm: 2.5 }
  psf: { method: mlem, iterations: 300, psf_mm: 4.5 }
methods:
  gaussian: {}
  nlm: {}
  micronet: { steps: 10000 }
