cmake_minimum_required(VERSION 3.28)
include(cmake/environment.cmake)
project(onnxq VERSION 0.1.0 LANGUAGES CXX)

option(ONNXQ_BUILD_TESTS "Build the C++ tests" ${PROJECT_IS_TOP_LEVEL})
option(ONNXQ_BUILD_PYTHON "Build the Python module" ${PROJECT_IS_TOP_LEVEL})
option(ONNXQ_LIBFUZZER "Link the fuzz targets with libFuzzer (needs Clang)" OFF)
option(ONNXQ_UNITY_BUILD "Compile each folder as one unit" ON)
option(ONNXQ_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)
set(ONNXQ_PREBUILT "" CACHE PATH "A finished build, so that a wheel compiles only the Python module")

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_COMPILE_WARNING_AS_ERROR ${ONNXQ_WARNINGS_AS_ERRORS})
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fno-semantic-interposition>)
# Without contraction, a * b + c rounds the same way on every CPU.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off)
# Through a precompiled header, fmt's pragma leaves __OPTIMIZE__ defined in a debug build, and GCC
# then picks intrinsics that it cannot compile.
add_compile_definitions(FMT_USE_OPTIMIZE_PRAGMA=0)

if(APPLE)
  # conda's C++ library is the one that runs, however old the system's is.
  add_compile_definitions(_LIBCPP_DISABLE_AVAILABILITY)
endif()

include(cmake/dependencies.cmake)
include(cmake/unity.cmake)
if(ONNXQ_PREBUILT)
  include(${ONNXQ_PREBUILT}/prebuilt.cmake)
  add_subdirectory(python)
  return()
endif()

# The default ONNX Runtime. That of the Python package comes first, since users deploy that build.
if(ONNXQ_CROSS)
  set(Python_SITEARCH ${ONNXQ_CROSS}/packages)
else()
  find_package(Python 3.10 QUIET COMPONENTS Interpreter)
endif()
set(capi ${Python_SITEARCH}/onnxruntime/capi)
file(GLOB default_runtime ${capi}/libonnxruntime.* ${capi}/onnxruntime.dll)
if(NOT default_runtime)
  find_library(ONNXRUNTIME_LIBRARY onnxruntime REQUIRED)
  set(default_runtime ${ONNXRUNTIME_LIBRARY})
endif()
set(installed_runtime libonnxq_onnxruntime${CMAKE_SHARED_LIBRARY_SUFFIX})
include_directories(SYSTEM ${ONNXRUNTIME_INCLUDE_DIR} ${FLATBUFFERS_INCLUDE_DIR} ${BOOST_INCLUDE_DIR}
  ${CODEC_INCLUDE_DIR})

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER library_sources EXCLUDE REGEX "/src/tap/[^/]*$")
add_library(onnxq_core STATIC ${library_sources})
target_include_directories(onnxq_core PUBLIC include PRIVATE src)
target_link_libraries(onnxq_core PRIVATE
  ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf absl::strings Eigen3::Eigen hwy::hwy fmt::fmt nlohmann_json::nlohmann_json
  simdjson::simdjson yaml-cpp::yaml-cpp ${codec_libraries} Threads::Threads ${CMAKE_DL_LIBS})
# The float16 conversions then come from the static libgcc. A system from before GCC 12 lacks them.
target_link_libraries(onnxq_core PRIVATE $<$<CXX_COMPILER_ID:GNU>:gcc>)
target_compile_definitions(onnxq_core PRIVATE
  ONNXQ_VERSION="${PROJECT_VERSION}" ONNXQ_DEFAULT_RUNTIME="${default_runtime}"
  ONNXQ_INSTALLED_RUNTIME="${installed_runtime}")
target_precompile_headers(onnxq_core PRIVATE
  <algorithm> <cmath> <filesystem> <functional> <map> <memory> <mutex> <optional> <ranges> <span>
  <string> <unordered_map> <unordered_set> <variant> <vector> <fmt/format.h> <fmt/ranges.h>)
compile_by_folder(onnxq_core)
# These folders walk graphs and write reports; the loops over samples and weights are in the others.
optimize_lightly(onnxq_core analyze bundle capture choose costs emit feed fuse graph labels match nnapi
  pipeline plan prepare replay report request rotate runtime target)
# Highway includes this file once per instruction set.
set_source_files_properties(src/numerics/kernels.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# The web page's files are compiled in, so that the binary needs nothing beside it.
foreach(kind html css js)
  file(READ src/report/html/page.${kind} page_${kind})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/report/html/page.${kind})
endforeach()
configure_file(src/report/html/page_files.h.in generated/report/page_files.h @ONLY)
target_include_directories(onnxq_core PRIVATE ${PROJECT_BINARY_DIR}/generated)
# So are the scripts that read and tokenize text.
file(GLOB text_scripts CONFIGURE_DEPENDS src/data/text/*.py)
foreach(script IN LISTS text_scripts)
  cmake_path(GET script FILENAME name)
  file(READ ${script} source)
  string(APPEND script_rows "    {\"${name}\", R\"onnxq(${source})onnxq\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script})
endforeach()
configure_file(src/data/text/script.h.in generated/data/text/script.h @ONLY)
# And the one that fetches a model from the Hugging Face Hub.
file(READ src/bundle/hub_client.py hub_client)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/bundle/hub_client.py)
configure_file(src/bundle/hub_client.h.in generated/bundle/hub_client.h @ONLY)
# And the one that reads labels from tables.
file(READ src/labels/table_labels.py table_labels_script)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/labels/table_labels.py)
configure_file(src/labels/table_script.h.in generated/labels/table_script.h @ONLY)
include(cmake/tap.cmake)
embed_tap(onnxq_core)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(onnxq_cli ${cli_sources})
set_target_properties(onnxq_cli PROPERTIES OUTPUT_NAME onnxq)
target_link_libraries(onnxq_cli PRIVATE onnxq_core CLI11::CLI11 absl::strings fmt::fmt Threads::Threads)
target_include_directories(onnxq_cli PRIVATE src)  # For platform/ alone.
compile_by_folder(onnxq_cli)
target_compile_options(onnxq_cli PRIVATE ${light_optimization})

export(TARGETS onnxq_core onnxq_cli FILE prebuilt.cmake)
include(cmake/install.cmake)
if(ONNXQ_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(ONNXQ_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_subdirectory(tests/fuzz)
endif()
