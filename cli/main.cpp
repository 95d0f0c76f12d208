#include <fmt/format.h>

#include "onnxq/process.h"

int main() { fmt::print("onnxq {}\n", onnxq::version()); }
