#include "feed/decoder_samples.h"

#include <ranges>

#include "bundle/model_folder.h"
#include "data/sequence_inputs.h"
#include "data/settings.h"
#include "data/step_log.h"
#include "graph/io.h"
#include "runtime/generation.h"
#include "runtime/sample_loop.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

/// Nothing for a model that runs by itself, with or without a cache.
std::optional<ModelPart> decoder_part(const Model& model, const InputSpecs& inputs) {
  using enum InputRole;
  if (!find_role(inputs, tokens)) return std::nullopt;
  if (find_role(inputs, cache_switch)) return ModelPart::merged_decoder;
  if (find_role(inputs, cache) &&
      (follows_encoder(inputs) || part_named(model.file) == ModelPart::cached_decoder))
    return ModelPart::cached_decoder;
  return follows_encoder(inputs) ? std::optional(ModelPart::decoder) : std::nullopt;
}

/// Whether the user saved the decoder's own inputs. A pipe cannot be read twice to find out.
bool feeds_directly(const SampleInput& input, SampleOptions options, InputSpecs inputs) {
  using enum InputRole;
  const auto* path = std::get_if<fs::path>(&input);
  if (std::error_code ignored; path && fs::is_fifo(*path, ignored)) return true;
  options.max_samples = 1;
  options.text.tokenizer.clear();
  const auto holds_own_input = [&] {
    try {
      const Sample first = open_samples(input, options, inputs, {})->load(0);
      return std::ranges::any_of(inputs, [&](const InputSpec& spec) {
        const InputRole role = role_of(spec);
        return (role == encoder_states || role == cache || role == embeddings) &&
               find_tensor(first, spec.name);
      });
    } catch (const Error&) {
      return false;
    }
  };
  for (InputSpec& spec : inputs) spec.has_default = true;
  if (holds_own_input()) return true;
  // Its own inputs in a wrong shape must be reported as that, and not taken for the encoder's.
  for (InputSpec& spec : inputs) spec.shape.reset();
  return holds_own_input();
}

fs::path find_either(const Model& model, ModelPart part) {
  const fs::path file = find_part(model.file, part);
  return file.empty() ? find_part(model.file, ModelPart::merged_decoder) : file;
}

/// `model` itself unless `is_needed`. Nothing if the file is missing.
std::optional<Model> load_part(bool is_needed, const fs::path& file, std::string_view name,
                               const Model& model, const Monitor& monitor) {
  if (!is_needed) return model;
  if (!file.empty()) return load_model(file);
  warn(monitor, fmt::format("no {} lies beside {} to make its samples with; put it there, or save "
                            "every input with each sample",
                            name, quote_path(model.file)));
  return std::nullopt;
}

Decoder start_decoder(const Runtime& runtime, const Model& model) {
  return {model, Session(runtime, model)};
}

Decoders start_decoders(const Runtime& runtime, const Model& first, const Model& model,
                        ModelPart part) {
  Decoders decoders{start_decoder(runtime, first)};
  if (part == ModelPart::merged_decoder) {
    decoders.cached = decoders.first;
  } else if (part == ModelPart::cached_decoder) {
    decoders.cached = start_decoder(runtime, model);
  } else if (const fs::path file = find_either(model, ModelPart::cached_decoder);
             !file.empty() && std::ranges::any_of(model.graph.outputs, [](const Port& port) {
               return port.name.starts_with("present");
             })) {
    decoders.cached = start_decoder(runtime, load_model(file));
  }
  return decoders;
}

size_t count_steps(ModelPart part, size_t sources) {
  if (part == ModelPart::decoder) return 0;
  if (part == ModelPart::merged_decoder) return 3;
  // A step gives each layer one row, so it takes many to fit the weights.
  constexpr size_t kAllSteps = 512;
  constexpr size_t kMostOfOneSource = 64;
  return std::clamp<size_t>(kAllSteps / sources, 1, kMostOfOneSource);
}

using Generator = std::function<Generation(const Sample& source, size_t steps)>;

Samples record_generations(const Runtime& runtime, const Samples& sources, ModelPart part,
                           const Generator& generate) {
  struct Run {
    size_t place = 0;  // In the log.
    std::string name;
    bool is_whole = false;
  };
  const auto runs = std::make_shared<std::vector<Run>>();
  const Reader log = log_steps([&](const StepRecorder& record) {
    for_each_sample(runtime, *sources, "decoding", [&](size_t index, const Sample& source) {
      const size_t wanted = count_steps(part, sources->size());
      const std::string name = sources->describe(index);
      return Commit([&, wanted, name, made = generate(source, wanted)] {
        if (part != ModelPart::cached_decoder) {
          record(made.whole);
          runs->push_back({runs->size(), name, true});
        }
        const size_t count = std::min(wanted, made.steps.size());
        for (size_t i = 0; i < count; ++i) {
          const size_t step = (2 * i + 1) * made.steps.size() / (2 * count);
          record(made.steps[step]);
          runs->push_back({runs->size(), fmt::format("{}, step {}", name, step + 1)});
        }
      });
    });
  });
  if (log.size == 0)
    fail("no sample has the two tokens that a cached step needs; give longer ones");
  note(runtime.monitor, fmt::format("decoding {} gave {}", count_of(sources->size(), "sample"),
                                    count_of(log.size, "run") + " of the decoder"));
  // A merged decoder has a branch for each kind of run. Were the kinds to alternate, an even spread
  // such as the held-out samples could meet only one of them.
  std::ranges::stable_partition(*runs, &Run::is_whole);
  return as_samples({log.size, [log, runs](size_t i) { return log.load((*runs)[i].place); },
                     [runs](size_t i) { return (*runs)[i].name; }});
}

Tokens real_tokens(const InputSpecs& inputs, const Sample& source) {
  const Tensor ids =
      convert(*find_tensor(source, find_role(inputs, InputRole::tokens)->name), DataType::int64);
  require_one_sequence(ids);
  const InputSpec* mask = find_role(inputs, InputRole::mask);
  const Tensor* given = mask ? find_tensor(source, mask->name) : nullptr;
  if (!given || given->shape != ids.shape) return {std::from_range, ids.values<int64_t>()};
  const Tensor flags = convert(*given, DataType::float32);
  Tokens tokens;
  for (const auto [id, flag] : std::views::zip(ids.values<int64_t>(), flags.values<float>())) {
    if (flag != 0) tokens.push_back(id);
  }
  return tokens;
}

/// transformers.js and onnxruntime-genai keep the table of a model that also reads images in a file
/// of its own. Empty if there is none.
fs::path find_embedder(const Model& model) {
  const Settings config(find_beside(model.file, "genai_config.json"));
  const auto named = config.section("model").section("embedding").get<std::string>("filename", "");
  return named.empty() ? find_beside(model.file, "embed_tokens.onnx")
                       : find_beside(model.file, named);
}

/// Reads samples for a decoder that takes tokens, and looks those up.
Samples open_embedded_samples(const SampleInput& input, const SampleOptions& options,
                              const Model& model, const Model& embedder, const Runtime& runtime) {
  InputSpecs inputs = input_specs(model);
  const InputSpecs own_inputs = input_specs(embedder);
  const InputSpec* tokens = find_role(own_inputs, InputRole::tokens);
  if (!tokens) fail("{} takes no `input_ids`; export it again", quote_path(embedder.file));
  const InputSpec rows =
      std::exchange(*std::ranges::find(inputs, InputRole::embeddings, role_of), *tokens);
  // Its other inputs are what images or sounds put in the place of tokens, and text has none.
  Sample nothing;
  for (const InputSpec& other : own_inputs) {
    Shape shape = other.shape.value_or(Shape{0});
    std::ranges::replace_if(shape, [](int64_t size) { return size < 0; }, 0);
    if (&other != tokens && checked_size(shape) == 0U)
      nothing.push_back({other.name, allocate_tensor(other.type, shape).tensor});
  }
  const Samples texts = open_filled_samples(input, options, inputs, runtime.monitor, model.file);
  note(runtime.monitor, fmt::format("looking the tokens up with {}", quote_path(embedder.file)));
  const auto embed = [=, name = tokens->name, session = Session(runtime, embedder)](size_t i) {
    Sample sample = texts->load(i);
    NamedTensor& ids = *std::ranges::find(sample, name, &NamedTensor::name);
    Sample fed = nothing;
    fed.push_back(ids);
    ids = {rows.name, convert(detached_copy(session.run(fed).at(0)), rows.type)};
    return sample;
  };
  return as_samples({texts->size(), embed, [texts](size_t i) { return texts->describe(i); }});
}

}  // namespace

Samples open_decoder_samples(const SampleInput& input, const SampleOptions& options,
                             const Model& model, const Runtime& runtime) {
  const InputSpecs inputs = input_specs(model);
  if (find_role(inputs, InputRole::embeddings) && !find_role(inputs, InputRole::tokens) &&
      !follows_encoder(inputs)) {
    const fs::path embedder = find_embedder(model);
    return embedder.empty() || feeds_directly(input, options, inputs)
               ? nullptr
               : open_embedded_samples(input, options, model, load_model(embedder), runtime);
  }
  const std::optional<ModelPart> part = decoder_part(model, inputs);
  if (!part || feeds_directly(input, options, inputs)) return nullptr;
  const std::optional<Model> first =
      load_part(part == ModelPart::cached_decoder, find_either(model, ModelPart::decoder),
                "decoder_model.onnx", model, runtime.monitor);
  if (!first) return nullptr;
  const std::optional<Model> reader =
      load_part(follows_encoder(inputs), find_part(model.file, ModelPart::encoder),
                "encoder_model.onnx", *first, runtime.monitor);
  if (!reader) return nullptr;
  const InputSpecs read_inputs = input_specs(*reader);
  const Samples sources =
      open_filled_samples(input, options, read_inputs, runtime.monitor, reader->file);
  const Decoders decoders = start_decoders(runtime, *first, model, *part);
  if (!follows_encoder(inputs)) {
    return record_generations(runtime, sources, *part, [&](const Sample& source, size_t steps) {
      return follow_tokens(decoders, real_tokens(read_inputs, source), steps);
    });
  }
  const GenerationRules rules = read_generation_rules(model.file);
  const Session encoder(runtime, *reader);
  return record_generations(runtime, sources, *part, [&](const Sample& source, size_t) {
    return decode_greedily(decoders, encode_context(encoder, read_inputs, source), rules);
  });
}

}  // namespace onnxq
