# Every build compiles the targets, so that they cannot rot. Only the `fuzz` preset links them,
# since that takes Clang.
if(ONNXQ_LIBFUZZER)
  # The parsers alone: instrumenting the whole library would take several times as long.
  set(parser_sources ${library_sources})
  list(FILTER parser_sources INCLUDE REGEX "/src/(core/|data/|numerics/|calibrate/statistics)")
  add_library(onnxq_parsers STATIC ${parser_sources})
  foreach(property INCLUDE_DIRECTORIES COMPILE_DEFINITIONS LINK_LIBRARIES PRECOMPILE_HEADERS)
    get_target_property(value onnxq ${property})
    set_target_properties(onnxq_parsers PROPERTIES ${property} "${value}")
  endforeach()
  add_executable(onnxq_fuzz targets.cpp)
  get_target_property(dependencies onnxq LINK_LIBRARIES)
  target_link_libraries(onnxq_fuzz PRIVATE onnxq_parsers ${dependencies} -fsanitize=fuzzer)
else()
  add_library(onnxq_fuzz OBJECT targets.cpp)
  target_link_libraries(onnxq_fuzz PRIVATE fmt::fmt)
endif()
target_include_directories(onnxq_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
