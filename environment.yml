name: lowpet
channels:
  - conda-forge
dependencies:
  - python=3.15
  - c-compiler # one of Snakemake's dependencies has no wheel
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable . # torch too: conda-forge has none for this Python
