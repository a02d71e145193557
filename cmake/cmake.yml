# Installed by setup.sh if the system's CMake is missing or too old.
channels:
  - conda-forge
dependencies:
  - cmake>=4.4
