programs: [make, gmake, cc, c++, gcc, g++, clang, clang++, cmake, ctest, ninja]
tools: [make, cc, c++]
manifests: [Makefile, makefile, GNUmakefile, CMakeLists.txt]

# make passes over a missing `-include` in silence.
reads: ["*.mk", "Makefile.*", CMakePresets.json, .clang-format, .clang-tidy]

variables: [CC, CXX, CFLAGS, CXXFLAGS, CPPFLAGS, LDFLAGS, SDKROOT, DEVELOPER_DIR, MACOSX_DEPLOYMENT_TARGET]
