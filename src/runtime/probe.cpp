#include "runtime/probe.h"

#include <map>
#include <mutex>

#include "graph/edit.h"
#include "graph/index.h"
#include "runtime/probe_operator.h"

namespace onnxq {
namespace {

constexpr const char* kDomain = "onnxq.probe";
constexpr const char* kOperator = "Probe";
constexpr int64_t kSilent = -1;

thread_local ObserverScope* current_scope = nullptr;

struct ProbeOperator : OrtCustomOp {
  const Library* library = nullptr;
  OrtCustomOpDomain* domain = nullptr;
};

enum class ProbeKind : int64_t { observes, normal_noise, uniform_noise };

struct Kernel {
  const Library* library;
  int64_t probe;  ///< Or the seed of noise.
  ProbeKind kind;
};

void define_operator(ProbeOperator& op) {
  op.version = kApiVersion;
  op.GetName = [](const OrtCustomOp*) { return kOperator; };
  op.GetExecutionProviderType = [](const OrtCustomOp*) -> const char* { return nullptr; };
  op.GetStartVersion = op.GetEndVersion = [](const OrtCustomOp*) { return 1; };
  op.GetInputTypeCount = op.GetOutputTypeCount = [](const OrtCustomOp*) -> size_t { return 1; };
  op.GetInputType = [](const OrtCustomOp*, size_t) {
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  };
  op.GetOutputType = [](const OrtCustomOp*, size_t) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; };
  op.GetInputCharacteristic = [](const OrtCustomOp*, size_t) { return INPUT_OUTPUT_VARIADIC; };
  op.GetOutputCharacteristic = [](const OrtCustomOp*, size_t) { return INPUT_OUTPUT_REQUIRED; };
  op.GetInputMemoryType = [](const OrtCustomOp*, size_t) { return OrtMemTypeDefault; };
  op.GetVariadicInputMinArity = op.GetVariadicOutputMinArity = [](const OrtCustomOp*) { return 1; };
  op.GetVariadicInputHomogeneity =
      op.GetVariadicOutputHomogeneity = [](const OrtCustomOp*) { return 0; };
  op.CreateKernelV2 = [](const OrtCustomOp* self, const OrtApi* api, const OrtKernelInfo* info,
                         void** kernel) {
    int64_t probe = kSilent;
    int64_t kind = 0;
    OrtStatus* status = api->KernelInfoGetAttribute_int64(info, "probe", &probe);
    if (!status) status = api->KernelInfoGetAttribute_int64(info, "kind", &kind);
    if (!status)
      *kernel = new Kernel{static_cast<const ProbeOperator*>(self)->library, probe,
                           static_cast<ProbeKind>(kind)};
    return status;
  };
  op.KernelComputeV2 = [](void* state, OrtKernelContext* context) -> OrtStatus* {
    const Kernel& kernel = *static_cast<Kernel*>(state);
    if (current_scope && kernel.kind >= ProbeKind::normal_noise) {
      current_scope->draw_noise(*kernel.library, static_cast<uint64_t>(kernel.probe),
                                kernel.kind == ProbeKind::normal_noise, context);
    } else if (current_scope && kernel.probe != kSilent) {
      current_scope->notify(*kernel.library, static_cast<size_t>(kernel.probe), context);
    }
    return nullptr;
  };
  op.KernelDestroy = [](void* kernel) { delete static_cast<Kernel*>(kernel); };
}

Node make_probe(Model& model, const Probe& tensors, int64_t number,
                ProbeKind kind = ProbeKind::observes) {
  Node node = make_node(model, kOperator, tensors, model.tensor_names.fresh("onnxq_probe"));
  node.domain = kDomain;
  node.attributes = {{"probe", number}, {"kind", static_cast<int64_t>(kind)}};
  return node;
}

std::span<float> output_like(const Library& library, const Tensor& input,
                             OrtKernelContext* context) {
  auto* output = library.get<OrtValue*>(&OrtApi::KernelContext_GetOutput, context, size_t{0},
                                        input.shape.data(), input.shape.size());
  return {static_cast<float*>(library.get<void*>(&OrtApi::GetTensorMutableData, output)),
          input.size()};
}

}  // namespace

// ONNX Runtime orders nodes by a depth-first search from those that nothing reads, last one first.
// With the probes as the only such nodes, appended in reverse, each runs right after its tensors.
void add_probes(Model& model, std::span<const Probe> probes) {
  std::map<Graph*, std::vector<Node>> additions;
  const MutableIndex index(model.graph);
  for (const Port& output : model.graph.outputs) {
    if (bit_width(output.type.element) == 0) continue;
    additions[&model.graph].push_back(make_probe(model, {output.name}, kSilent));
  }
  for (size_t i = probes.size(); i-- > 0;) {
    Graph* graph = index.graph_of(probes[i].front());
    additions[graph ? graph : &model.graph].push_back(
        make_probe(model, probes[i], static_cast<int64_t>(i)));
  }
  for_each_graph(model.graph, [&](Graph& graph) {
    std::ranges::move(additions[&graph], std::back_inserter(graph.nodes));
  });
  model.opsets[kDomain] = 1;
}

Node make_noise_node(Model& model, const std::string& like, bool is_normal, uint64_t seed) {
  model.opsets[kDomain] = 1;
  return make_probe(model, {like}, static_cast<int64_t>(seed),
                    is_normal ? ProbeKind::normal_noise : ProbeKind::uniform_noise);
}

void register_probe_operator(const Library& library, OrtSessionOptions* options) {
  // The runtime keeps pointers to an operator and its domain, so they live as long as it does.
  static std::mutex mutex;
  static auto& operators = *new std::map<const Library*, ProbeOperator>;
  const std::scoped_lock lock(mutex);
  ProbeOperator& op = operators[&library];
  if (!op.domain) {
    op.library = &library;
    define_operator(op);
    op.domain = library.get<OrtCustomOpDomain*>(&OrtApi::CreateCustomOpDomain, kDomain);
    library.check(library.api->CustomOpDomain_Add(op.domain, &op));
  }
  library.check(library.api->AddCustomOpDomain(options, op.domain));
}

ObserverScope::ObserverScope(const Observer& observer, uint64_t seed)
    : observer_(observer), seed_(seed) {
  current_scope = this;
}

ObserverScope::~ObserverScope() { current_scope = nullptr; }

void ObserverScope::notify(const Library& library, size_t probe,
                           const OrtKernelContext* context) noexcept {
  if (!observer_ || error_) return;
  try {
    std::vector<Tensor> tensors(library.get<size_t>(&OrtApi::KernelContext_GetInputCount, context));
    for (size_t i = 0; i < tensors.size(); ++i) {
      tensors[i] =
          library.view(library.get<const OrtValue*>(&OrtApi::KernelContext_GetInput, context, i));
    }
    observer_(probe, tensors);
  } catch (...) {
    error_ = std::current_exception();
  }
}

void ObserverScope::draw_noise(const Library& library, uint64_t seed, bool is_normal,
                               OrtKernelContext* context) noexcept {
  try {
    const Tensor like = library.view(
        library.get<const OrtValue*>(&OrtApi::KernelContext_GetInput, context, size_t{0}));
    // A node in a loop goes on with its own stream.
    std::mt19937_64& random = streams_.try_emplace(seed, seed ^ seed_).first->second;
    std::normal_distribution<float> normal;
    std::uniform_real_distribution<float> uniform;
    for (float& value : output_like(library, like, context))
      value = is_normal ? normal(random) : uniform(random);
  } catch (...) {
    error_ = std::current_exception();
  }
}

void ObserverScope::rethrow() const {
  if (error_) std::rethrow_exception(error_);
}

}  // namespace onnxq
