# Every build compiles the targets, so that they cannot rot. Only the `fuzz` preset links them,
# since that takes Clang.
add_library(onnxq_fuzz_targets OBJECT targets.cpp)
target_include_directories(onnxq_fuzz_targets PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(onnxq_fuzz_targets PUBLIC onnxq fmt::fmt)

if(ONNXQ_LIBFUZZER)
  add_executable(onnxq_fuzz)
  target_link_libraries(onnxq_fuzz PRIVATE onnxq_fuzz_targets)
  target_link_options(onnxq_fuzz PRIVATE -fsanitize=fuzzer)
endif()
