cmake_minimum_required(VERSION 3.20)
project(quantize_example LANGUAGES CXX)

find_package(onnxq 0.1 REQUIRED)
add_executable(quantize_example quantize.cpp)
target_link_libraries(quantize_example PRIVATE onnxq::onnxq)
