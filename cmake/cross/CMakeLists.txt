# The libraries that `./dev cross` compiles. It writes dependencies.cmake, whose targets have the
# names that `find_package` gives in a native build.
cmake_minimum_required(VERSION 3.28)
project(onnxq_dependencies C CXX)

set(sources ${ONNXQ_CROSS}/../sources)
set(CMAKE_POLICY_VERSION_MINIMUM 3.5)
set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)  # A variable set here decides the option of its name.
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_FLAGS_RELEASE "-O2 -DNDEBUG -w")
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG -w")

# Adds the project in sources/NAME with the given variables, and keeps its licence for the wheel.
function(add_source name)
  while(ARGN)
    list(POP_FRONT ARGN variable value)
    set(${variable} ${value} CACHE INTERNAL "")
  endwhile()
  add_subdirectory(${sources}/${name} ${name} EXCLUDE_FROM_ALL)
  file(GLOB licences ${sources}/${name}/LICEN[CS]E* ${sources}/${name}/COPYING*)
  file(COPY ${licences} DESTINATION licenses/${name})
endfunction()

set(BUILD_SHARED_LIBS OFF)
set(BUILD_TESTING OFF)
add_source(abseil ABSL_PROPAGATE_CXX_STD ON)
add_source(protobuf protobuf_BUILD_TESTS OFF protobuf_BUILD_PROTOC_BINARIES OFF
  protobuf_WITH_ZLIB OFF protobuf_INSTALL OFF)
add_source(onnx ONNX_USE_LITE_PROTO ON ONNX_USE_UNITY_BUILD ON ONNX_INSTALL OFF
  ONNX_CUSTOM_PROTOC_EXECUTABLE ${ONNXQ_CROSS}/tools/bin/protoc)
add_source(highway HWY_ENABLE_CONTRIB OFF HWY_ENABLE_EXAMPLES OFF HWY_ENABLE_TESTS OFF)
add_source(simdjson)
add_source(yaml-cpp YAML_CPP_BUILD_TOOLS OFF YAML_CPP_BUILD_CONTRIB OFF)
# This file relies on an include that GCC 15's headers no longer make.
set_source_files_properties(${sources}/yaml-cpp/src/emitterutils.cpp TARGET_DIRECTORY yaml-cpp
  PROPERTIES COMPILE_OPTIONS "-include;cstdint")
add_source(googletest INSTALL_GTEST OFF)
# NumPy's archives are stored or deflated, and never encrypted.
add_source(libzip ENABLE_COMMONCRYPTO OFF ENABLE_GNUTLS OFF ENABLE_MBEDTLS OFF ENABLE_OPENSSL OFF
  ENABLE_WINDOWS_CRYPTO OFF ENABLE_BZIP2 OFF ENABLE_LZMA OFF ENABLE_ZSTD OFF BUILD_TOOLS OFF
  BUILD_REGRESS OFF BUILD_OSSFUZZ OFF BUILD_EXAMPLES OFF BUILD_DOC OFF LIBZIP_DO_INSTALL OFF)

# soxr and libsndfile are under the LGPL, so they are shared libraries, beside the ready-made ones.
set(BUILD_SHARED_LIBS ON)
list(APPEND CMAKE_MODULE_PATH ${sources}/libsoxr/cmake/Modules)
add_source(libsoxr BUILD_TESTS OFF WITH_OPENMP OFF WITH_LSR_BINDINGS OFF)
target_include_directories(soxr INTERFACE ${sources}/libsoxr/src)
set_target_properties(soxr PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${ONNXQ_CROSS_LIBRARIES}/lib
  RUNTIME_OUTPUT_DIRECTORY ${ONNXQ_CROSS_LIBRARIES}/bin)
# The soundfile package has a libsndfile with FLAC, Ogg and MP3 compiled in.
set(soundfile ${ONNXQ_CROSS}/packages/_soundfile_data)
file(GLOB sndfile ${soundfile}/libsndfile*)
if(WIN32)
  set(sndfile_copy ${ONNXQ_CROSS_LIBRARIES}/bin/sndfile.dll)
else()
  set(sndfile_copy ${ONNXQ_CROSS_LIBRARIES}/lib/libsndfile.so.1)
endif()
configure_file(${sndfile} ${sndfile_copy} COPYONLY)
file(COPY ${soundfile}/COPYING DESTINATION licenses/libsndfile)
add_library(sndfile INTERFACE)
target_link_libraries(sndfile INTERFACE ${sndfile_copy})

# These headers are the same for every machine, so they are those of the native environment.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include)
foreach(name boost CLI eigen3/Eigen eigen3/unsupported flatbuffers fmt nlohmann onnxruntime sndfile.h)
  cmake_path(GET name FILENAME link)
  file(CREATE_LINK ${NATIVE_HEADERS}/${name} ${PROJECT_BINARY_DIR}/include/${link} SYMBOLIC)
endforeach()
foreach(name Eigen fmt nlohmann_json CLI11)
  add_library(${name} INTERFACE)
  target_include_directories(${name} INTERFACE ${PROJECT_BINARY_DIR}/include)
endforeach()
target_compile_definitions(fmt INTERFACE FMT_HEADER_ONLY)

set(exported
  onnx ONNX::onnx  onnx_proto ONNX::onnx_proto  libprotobuf-lite protobuf::libprotobuf
  absl_strings absl::strings  hwy hwy::hwy  simdjson simdjson::simdjson  yaml-cpp yaml-cpp::yaml-cpp
  gmock GTest::gmock  gtest_main GTest::gtest_main  Eigen Eigen3::Eigen  fmt fmt::fmt
  nlohmann_json nlohmann_json::nlohmann_json  CLI11 CLI11::CLI11
  zip cross::zip  soxr cross::soxr  sndfile cross::sndfile)
while(exported)
  list(POP_FRONT exported target name)
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  list(APPEND pending ${target})
endwhile()
# An export must also hold every target that those link to.
while(pending)
  list(POP_FRONT pending target)
  string(REGEX REPLACE "^\\$<LINK_ONLY:(.*)>$" "\\1" target ${target})
  if(TARGET ${target})
    get_target_property(is_imported ${target} IMPORTED)
    get_target_property(target ${target} NAME)
    if(NOT is_imported AND NOT target IN_LIST targets)
      list(APPEND targets ${target})
      get_property(linked TARGET ${target} PROPERTY INTERFACE_LINK_LIBRARIES)
      list(APPEND pending ${linked})
    endif()
  endif()
endwhile()
export(TARGETS ${targets} FILE dependencies.cmake EXPORT_LINK_INTERFACE_LIBRARIES)
add_custom_target(dependencies ALL)
add_dependencies(dependencies ${targets})
