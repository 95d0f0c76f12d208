# Finds the libraries. In a cross build, the C++ ones come from cmake/cross/CMakeLists.txt.
find_package(Threads REQUIRED)
set(codecs jpeg png tiff webp webpdemux)
if(ONNXQ_CROSS)
  find_package(ZLIB REQUIRED)
  include(${ONNXQ_CROSS}/built/dependencies.cmake)
  set(codec_libraries cross::zip cross::sndfile cross::soxr)
else()
  foreach(package ONNX hwy Eigen3 fmt nlohmann_json CLI11 simdjson yaml-cpp)
    find_package(${package} CONFIG REQUIRED)
  endforeach()
  list(APPEND codecs zip sndfile soxr)
endif()
# The CMake packages of these insist on their tools and optional codecs; the libraries are enough.
foreach(codec IN LISTS codecs)
  find_library(${codec}_LIBRARY NAMES ${codec} lib${codec} REQUIRED)
  list(APPEND codec_libraries ${${codec}_LIBRARY})
endforeach()

# Only the headers of these are needed. ONNX Runtime is loaded at run time, never linked.
find_path(CODEC_INCLUDE_DIR png.h REQUIRED)
find_path(BOOST_INCLUDE_DIR boost/graph/adjacency_list.hpp REQUIRED)
find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffer_builder.h REQUIRED)
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_c_api.h
  PATH_SUFFIXES onnxruntime/core/session onnxruntime REQUIRED)
