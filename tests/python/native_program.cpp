// A program that links ONNX Runtime, for the tests of `capture` and `try`. Given a model with the
// input `x` of [1, 8] and the output `y`, it runs that in each way that the C API has.
#include <onnxruntime_cxx_api.h>

#include <cstdio>
#include <fstream>
#include <future>
#include <iterator>

namespace {

void run_every_way(const char* path) {
  const Ort::Env environment(ORT_LOGGING_LEVEL_ERROR);
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(2);  // An asynchronous run needs a second.
  std::ifstream file(path, std::ios::binary);
  const std::vector<char> bytes(std::istreambuf_iterator<char>(file), {});
  Ort::Session from_file(environment, path, options);
  Ort::Session from_memory(environment, bytes.data(), bytes.size(), options);

  std::array<float, 8> values{0, 0.3F, -0.7F, 0.2F, 0.9F, -0.1F, 0.5F, -0.4F};
  const std::array<int64_t, 2> shape{1, 8};
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeCPU);
  const Ort::Value input =
      Ort::Value::CreateTensor(memory, values.data(), values.size(), shape.data(), shape.size());
  const char* x = "x";
  const char* y = "y";
  Ort::IoBinding binding(from_file);
  binding.BindInput(x, input);
  binding.BindOutput(y, memory);
  for (int number = 0; number < 12; ++number) {
    values[0] = static_cast<float>(number) / 1024;
    values[1 + number % 7] *= -1;
    Ort::Value output(nullptr);
    if (number % 4 < 2) {
      (number % 4 == 0 ? from_file : from_memory).Run({}, &x, &input, 1, &y, &output, 1);
    } else if (number % 4 == 2) {
      from_file.Run({}, binding);
      output = std::move(binding.GetOutputValues()[0]);
    } else {
      std::promise<void> done;
      const auto finish = [](void* promise, OrtValue**, size_t, OrtStatus*) {
        static_cast<std::promise<void>*>(promise)->set_value();
      };
      const Ort::RunOptions settings;
      from_file.RunAsync(settings, &x, &input, 1, &y, &output, 1, finish, &done);
      done.get_future().wait();
    }
    std::puts(std::to_string(output.GetTensorData<float>()[0]).c_str());
  }
}

}  // namespace

/// The tests also build this as a plug-in, which is how Node.js and Python load such code.
extern "C" int run_program(const char* path) {
  try {
    run_every_way(path);
    return 0;
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    return 1;
  }
}

int main(int /*argc*/, char** argv) { return run_program(argv[1]); }
