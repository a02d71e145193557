# Installed by setup.sh if the system's C++ compiler is missing or too old.
channels:
  - conda-forge
dependencies:
  - gxx>=16
