// Quantizes a model under an accuracy budget: quantize_example MODEL SAMPLES OUTPUT
#include <onnxq/onnxq.h>

#include <iostream>

int main(int argc, char** argv) {
  if (argc != 4) {
    std::cerr << "usage: quantize_example MODEL SAMPLES OUTPUT\n";
    return 2;
  }
  try {
    onnxq::QuantizeOptions options;
    options.calibration = argv[2];  // Or onnxq::make_samples(...), for tensors in memory.
    options.min_sqnr = 20;

    onnxq::Monitor monitor;
    monitor.warning = [](std::string_view text) { std::cerr << "warning: " << text << '\n'; };

    const onnxq::QuantizeReport report = onnxq::quantize(argv[1], argv[3], options, monitor);
    for (const onnxq::LayerReport& layer : report.layers) {
      if (!layer.integer) std::cout << onnxq::printable(layer.name) << " stays in float\n";
    }
    std::cout << onnxq::to_text(report);
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
