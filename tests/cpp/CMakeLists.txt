if(NOT ONNXQ_CROSS)
  find_package(GTest CONFIG REQUIRED)
endif()

file(GLOB test_sources CONFIGURE_DEPENDS *.cpp)
add_executable(onnxq_tests ${test_sources})
target_include_directories(onnxq_tests PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(onnxq_tests PRIVATE onnxq_core Eigen3::Eigen fmt::fmt hwy::hwy GTest::gmock GTest::gtest_main)
compile_by_folder(onnxq_tests)
# Optimizing GoogleTest's macros takes far longer than running the tests does.
target_compile_options(onnxq_tests PRIVATE -O0)
add_test(NAME onnxq_tests COMMAND onnxq_tests --gtest_brief=1)

# These are built by the tests that use them. Here they only get a compile command, for clang-tidy.
add_library(onnxq_standalone OBJECT EXCLUDE_FROM_ALL
  ../python/triple_op.cpp ../python/native_program.cpp ${PROJECT_SOURCE_DIR}/examples/cpp/quantize.cpp)
target_include_directories(onnxq_standalone PRIVATE ${PROJECT_SOURCE_DIR}/include)
