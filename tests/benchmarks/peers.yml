channels:
  - conda-forge
dependencies:
  - python=3.12
  - tensorflow-cpu
  - pytorch-cpu
  - pytorch-ignite
  - safetensors
  - setuptools<81
  - ensmallen
