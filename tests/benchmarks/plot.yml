channels:
  - conda-forge
dependencies:
  - matplotlib-base
