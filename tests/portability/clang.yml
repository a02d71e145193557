# Clang with libc++, and the latest releases of the library's dependencies.
channels:
  - conda-forge
dependencies:
  - clangxx>=22
  - libcxx-devel>=22
  - eigen>=5
  - fmt>=12
  - nlohmann_json
