// A custom-operator library for the tests: example.Triple(x) = 3 x. It uses the C API, which
// compiles in a fraction of the time that the C++ wrappers take.
#include <onnxruntime_c_api.h>

#include <array>

namespace {

const OrtApi* api = nullptr;

OrtStatus* triple(void* /*kernel*/, OrtKernelContext* context) {
  const OrtValue* input = nullptr;
  OrtValue* output = nullptr;
  OrtTensorTypeAndShapeInfo* info = nullptr;
  std::array<int64_t, 2> shape{};
  const void* from = nullptr;
  void* to = nullptr;
  OrtStatus* status = api->KernelContext_GetInput(context, 0, &input);
  if (!status) status = api->GetTensorTypeAndShape(input, &info);
  if (!status) status = api->GetDimensions(info, shape.data(), 2);
  api->ReleaseTensorTypeAndShapeInfo(info);
  if (!status) status = api->KernelContext_GetOutput(context, 0, shape.data(), 2, &output);
  if (!status) status = api->GetTensorData(input, &from);
  if (!status) status = api->GetTensorMutableData(output, &to);
  for (int64_t i = 0; !status && i < shape[0] * shape[1]; ++i) {
    static_cast<float*>(to)[i] = 3 * static_cast<const float*>(from)[i];
  }
  return status;
}

OrtCustomOp describe() {
  OrtCustomOp op{};
  op.version = 16;  // The first with KernelComputeV2; later ones need more callbacks.
  op.GetName = [](auto) { return "Triple"; };
  op.GetExecutionProviderType = [](auto) { return "CPUExecutionProvider"; };
  op.GetInputTypeCount = op.GetOutputTypeCount = [](auto) { return size_t{1}; };
  op.GetInputType =
      op.GetOutputType = [](auto, auto) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; };
  op.GetInputCharacteristic =
      op.GetOutputCharacteristic = [](auto, auto) { return INPUT_OUTPUT_REQUIRED; };
  op.GetInputMemoryType = [](auto, auto) { return OrtMemTypeDefault; };
  op.CreateKernelV2 = [](auto, auto, auto, void** kernel) -> OrtStatus* {
    *kernel = nullptr;
    return nullptr;
  };
  op.KernelComputeV2 = triple;
  op.KernelDestroy = [](void*) {};
  return op;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): the name that ONNX Runtime looks for.
extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  static const OrtCustomOp op = describe();
  api = base->GetApi(ORT_API_VERSION);
  OrtCustomOpDomain* domain = nullptr;  // Never released: it must outlive the session.
  OrtStatus* status = api->CreateCustomOpDomain("example", &domain);
  if (!status) status = api->CustomOpDomain_Add(domain, &op);
  return status ? status : api->AddCustomOpDomain(options, domain);
}
