# Installed by build_reference.sh if the system's Doxygen is missing or too old.
channels:
  - conda-forge
dependencies:
  - doxygen>=1.18
