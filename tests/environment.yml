# The real tools that `tests/run.sh --all` tests against.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - tensorboard
  - setuptools<81 # The tensorboard command imports pkg_resources.
  - safetensors
  - numpy
  - pandas
  - pytorch-cpu=2.10
  - transformers
  - ensmallen
  - cuda-cudart-dev # Only to compile the CUDA adapter. Its tests skip without a GPU.
  - cuda-crt-dev_linux-64
  - rclone
  - seaweedfs
  - pytest
  - clang-tools=22 # Its clang-tidy skips system headers, which makes it several times faster.
  - clang-22 # For the built-in headers that clang-tidy needs.
  - doxygen
  - ruff
  - mypy
