#include "bundle/genai_model.h"

#include "data/generation_rules.h"
#include "data/sequence_inputs.h"
#include "data/settings.h"
#include "graph/edit.h"
#include "graph/index.h"
#include "graph/layer.h"
#include "graph/schema.h"
#include "runtime/sample_loop.h"
#include "task/infer.h"

namespace onnxq {
namespace {

constexpr const char* kWindowCache = "sliding_window_cache";

const InputSpec* first_keys(const InputSpecs& inputs) {
  const auto found = std::ranges::find(inputs, "past_key_values.0.key", &InputSpec::name);
  return found == inputs.end() ? nullptr : &*found;
}

/// The earliest tensor from which the logits follow token by token, through at least one layer.
std::optional<std::string> input_of_head(const Model& model, const Index& index) {
  std::optional<std::string> found;
  std::string name = "logits";
  for (const Node* node = index.producer(name); node; node = index.producer(name)) {
    std::vector<std::string> inputs = node->inputs;
    std::erase_if(inputs, [&](const std::string& input) { return model.constant(input); });
    const bool is_layer = node->is("MatMul") && as_layer(model, *node);
    if (inputs.size() != 1 || !index.sole_consumer(inputs[0]) ||
        !(is_layer || node->is_any({"Add", "Cast", "Div", "Identity", "Mul", "Sub", "Tanh"})))
      break;
    name = inputs[0];
    if ((is_layer || found) && model.rank_of(name) == 3) found = name;
  }
  return found;
}

void redeclare(Port& port, ValueType type) {
  port.type = std::move(type);
  port.declaration.clear();
}

}  // namespace

void require_genai_decoder(const Model& model) {
  using enum InputRole;
  if (!find_beside(model.file, kGenaiConfig).empty()) return;
  const InputSpecs inputs = input_specs(model);
  const InputSpec* keys = first_keys(inputs);
  const auto is_fed = [](const InputSpec& input) {
    return input.has_default ||
           std::ranges::contains(std::array{tokens, mask, positions, cache, kept_logits},
                                 role_of(input));
  };
  if (const auto other = std::ranges::find_if_not(inputs, is_fed); other != inputs.end()) {
    fail(
        "--bundle genai cannot feed the input {} of {}; export it with `optimum-cli export onnx "
        "--task text-generation-with-past`, or with onnxruntime-genai's builder",
        quote(other->name), quote_path(model.file));
  }
  if (!keys || !keys->shape || keys->shape->size() != 4 || !find_role(inputs, mask) ||
      fillable_names(inputs).empty() ||
      !std::ranges::contains(model.graph.outputs, "logits", &Port::name)) {
    fail(
        "--bundle genai needs a decoder with `logits`, an `attention_mask` and a cache, and {} is "
        "none; export it with `optimum-cli export onnx --task text-generation-with-past`",
        quote_path(model.file));
  }
  const FreeText text = read_free_text(model.file);
  if (text.ends.empty() || text.most_tokens == SIZE_MAX) {
    fail(
        "--bundle genai needs `eos_token_id` and `max_position_embeddings` in a config.json beside "
        "{}; copy that file there from the model",
        quote_path(model.file));
  }
  for (const char* name : {"tokenizer.json", "tokenizer_config.json"}) {
    if (find_beside(model.file, name).empty())
      fail("--bundle genai needs {} beside {}; copy it there from the model", name,
           quote_path(model.file));
  }
}

NameSet open_window_caches(Model& model) {
  NameSet nodes;
  for (Node& node : model.graph.nodes) {
    if (node.attribute<int64_t>(kWindowCache, 0) == 0) continue;
    node.attributes.erase(kWindowCache);
    nodes.insert(user_name(node));
  }
  return nodes;
}

void close_window_caches(Model& model, const NameSet& nodes) {
  for (Node& node : model.graph.nodes) {
    if (node.op == "GroupQueryAttention" && nodes.contains(user_name(node)))
      node.attributes[kWindowCache] = int64_t{1};
  }
}

Model with_last_logits(Model model) {
  const std::optional<std::string> hidden = input_of_head(model, Index(model.graph));
  const InputSpecs inputs = input_specs(model);
  const InputSpec* mask = find_role(inputs, InputRole::mask);
  if (!hidden || !mask) return model;
  expand_nodes(model, [&](Node node, std::vector<Node>& nodes) {
    const auto read = std::ranges::find(node.inputs, *hidden);
    const auto add = [&](const char* op, std::vector<std::string> operands,
                         std::map<std::string, Attribute> attributes = {}) {
      std::string output = append_node(model, nodes, op, std::move(operands), "last_token");
      nodes.back().attributes = std::move(attributes);
      return output;
    };
    const auto integer = [&](int64_t value) {
      return add_constant(model, "last_token", "_constant", make_vector<int64_t>({value}));
    };
    const auto length_of = [&](const std::string& name) {
      return add("Gather", {add("Shape", {name}), integer(1)});
    };
    if (read != node.inputs.end()) {
      // Shorter prompts of a batch are padded on the right. A later step has only one token.
      const std::string real = add(
          "ReduceSum",
          {add("Cast", {mask->name}, {{"to", static_cast<int64_t>(DataType::int64)}}), integer(1)});
      const std::string padding = add("Sub", {length_of(mask->name), real});
      const std::string last = add("Sub", {add("Sub", {length_of(*hidden), integer(1)}), padding});
      *read =
          add("GatherND", {*hidden, add("Unsqueeze", {add("Max", {last, integer(0)}), integer(2)})},
              {{"batch_dims", int64_t{1}}});
    }
    nodes.push_back(std::move(node));
  });
  Port& logits = *std::ranges::find(model.graph.outputs, "logits", &Port::name);
  const Shape shape = model.type_of("logits").shape.value_or(Shape{-1});
  redeclare(logits, {logits.type.element, Shape{-1, 1, shape.back()}});
  infer_types(model);
  return model;
}

void trim_ports(Model& model) {
  const MutableIndex index(model.graph);
  NameMap<std::string> renamed;
  const auto bypass = [&](Port& port, Node* cast, const std::string& inner) {
    renamed[inner] = port.name;
    mark_erased(*cast);
    redeclare(port, {model.type_of(inner).element, port.type.shape});
  };
  for (Port& port : model.graph.inputs) {
    Node* reader = index.sole_consumer(port.name);
    if (is_cache(port.name) && reader && reader->is("Cast")) bypass(port, reader, reader->output());
  }
  for (Port& port : model.graph.outputs) {
    Node* writer = index.producer(port.name);
    if (is_cache(port.name) && writer && writer->is("Cast")) bypass(port, writer, writer->input(0));
  }
  std::erase_if(model.graph.inputs, [&](const Port& port) {
    return role_of({port.name}) == InputRole::positions && index.consumers(port.name).empty();
  });
  // The library gives no count of logits, and now needs none.
  for (const Port& port : model.graph.inputs) {
    if (role_of({port.name}) == InputRole::kept_logits)
      model.constants[port.name] =
          make_tensor(port.type.shape.value_or(Shape()), std::vector<int64_t>{0});
  }
  std::erase_if(model.graph.inputs, [&](const Port& port) { return model.constant(port.name); });
  erase_marked_nodes(model);
  rename_tensors(model.graph, renamed);
  infer_types(model);
}

std::string genai_config(const Model& written, const std::filesystem::path& name,
                         const std::filesystem::path& source) {
  using Json = nlohmann::ordered_json;
  const InputSpecs inputs = input_specs(written);
  const Shape& cache = *first_keys(inputs)->shape;
  const Index index(written.graph);
  Json names = {{"past_key_names", "past_key_values.%d.key"},
                {"past_value_names", "past_key_values.%d.value"}};
  int64_t layers = 0;
  // Only that kernel knows how much of a buffer is filled.
  bool shares_buffer = true;
  for (const InputSpec& input : inputs) {
    if (role_of(input) == InputRole::cache) {
      const Node* reader = index.sole_consumer(input.name);
      shares_buffer &= reader && reader->op == "GroupQueryAttention";
      layers += input.name.ends_with(".key") ? 1 : 0;
    } else if (!input.has_default) {
      names[role_of(input) == InputRole::mask ? "attention_mask" : input.name] = input.name;
    }
  }
  const FreeText text = read_free_text(source);
  const Settings config(find_beside(source, "config.json"));
  const Settings generation(find_beside(source, "generation_config.json"));
  const auto heads = config.get("num_attention_heads", config.get("n_head", cache[1]));
  const Json decoder = {{"filename", name.generic_string()},
                        {"head_size", cache[3]},
                        {"hidden_size", config.get("hidden_size", heads * cache[3])},
                        {"num_attention_heads", heads},
                        {"num_key_value_heads", cache[1]},
                        {"num_hidden_layers", layers},
                        {"inputs", names},
                        {"outputs",
                         {{"logits", "logits"},
                          {"present_key_names", "present.%d.key"},
                          {"present_value_names", "present.%d.value"}}},
                        {"session_options", {{"provider_options", Json::array()}}}};
  const int64_t vocabulary = written.type_of("logits").shape.value_or(Shape{-1}).back();
  const Json settings = {
      {"model",
       {{"type", "decoder"},
        {"bos_token_id", text.start.value_or(text.ends[0])},
        {"eos_token_id", text.ends},
        {"pad_token_id", text.padding.value_or(text.ends[0])},
        {"vocab_size", vocabulary > 0 ? vocabulary : config.get<int64_t>("vocab_size", 0)},
        {"context_length", text.most_tokens},
        {"decoder", decoder}}},
      {"search",
       {{"max_length", text.most_tokens},
        {"past_present_share_buffer", shares_buffer},
        {"do_sample", generation.get("do_sample", false)},
        {"temperature", generation.get("temperature", 1.0)},
        {"top_k", generation.get("top_k", 50)},
        {"top_p", generation.get("top_p", 1.0)},
        {"repetition_penalty", generation.get("repetition_penalty", 1.0)}}}};
  return settings.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string on_genai_provider(const std::string& config, std::string_view provider) {
  using Json = nlohmann::ordered_json;
  try {
    Json settings = Json::parse(config);
    Json& providers = settings.at("model").at("decoder")["session_options"]["provider_options"];
    // The builder's own options for this provider stay.
    const auto is_named = [&](const Json& entry) {
      return entry.is_object() && !entry.empty() && lowercase(entry.begin().key()) == provider;
    };
    if (std::ranges::none_of(providers, is_named))
      providers = Json::array({Json::object({{provider, Json::object()}})});
    return settings.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
  } catch (const Json::exception& error) {
    fail("{} cannot be read: {}; build the model again", kGenaiConfig, printable(error.what()));
  }
}

}  // namespace onnxq
