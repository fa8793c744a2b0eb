name: lowpet
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pytorch-cpu>=2.6 # for a GPU: pytorch-gpu, pycuda and cuda-bindings
  - pip
  - pip:
      - --editable .
