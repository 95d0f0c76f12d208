#include "onnxq/nnapi.h"

#include "bundle/file_claims.h"
#include "calibrate/holdout.h"
#include "choose/choose.h"
#include "core/text.h"
#include "emit/emit.h"
#include "feed/model_samples.h"
#include "graph/edit.h"
#include "graph/index.h"
#include "graph/io.h"
#include "graph/provenance.h"
#include "graph/schema.h"
#include "measure/blame.h"
#include "measure/verify.h"
#include "nnapi/emit.h"
#include "prepare/prepare.h"
#include "prepare/rewrites.h"
#include "runtime/job.h"
#include "runtime/sample_loop.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

void validate(const NnapiOptions& options) {
  if (!is_given(options.image_dir)) fail_usage("--image_dir is needed; give it a folder of images");
  if (!options.quantize_after.empty() && !options.float_input)
    fail_usage("--quantize_after leaves the input float, so it needs --float_input; add that");
  if (options.batch_size == 0) fail_usage("--batch_size must be at least 1");
  if (options.num_workers < 1) fail_usage("--num_workers must be at least 1");
}

/// quant.py's preprocessing, wherever the user has not asked for another.
SampleOptions with_default_preprocessing(SampleOptions options) {
  ImageOptions& images = options.images;
  if (images.preset != ImagePreset::unset || !images.paddle_config.empty()) return options;
  if (images.resize == ResizeMode::unset) images.resize = ResizeMode::stretch;
  if (images.interpolation == Interpolation::unset) images.interpolation = Interpolation::opencv;
  if (!images.scale.empty()) return options;
  images.scale = "1/255";
  if (images.mean.empty()) images.mean = {0.485, 0.456, 0.406};
  if (images.deviation.empty()) images.deviation = {0.229, 0.224, 0.225};
  return options;
}

/// onnx2daq needs every size. A free batch can stay so while the model is calibrated.
void fix_input_sizes(Model& model, const Sample& sample, bool keeps_batch) {
  for (Port& port : model.graph.inputs) {
    const auto fed = std::ranges::find(sample, port.name, &NamedTensor::name);
    if (fed == sample.end() || fed->tensor.rank() == 0) continue;
    Shape shape = fed->tensor.shape;
    if (keeps_batch) shape[0] = port.type.shape ? port.type.shape->front() : -1;
    set_shape(port, shape);
  }
}

/// The table names the model's constants, so each gets the user's name back where that is free.
void restore_constant_names(Model& model) {
  NameMap<std::string> names;
  for (const auto& [name, origin] : model.origins) {
    if (!model.constant(name) || model.constant(origin.source)) continue;
    model.constants[origin.source] = model.constants.extract(name).mapped();
    names[name] = origin.source;
  }
  rename_tensors(model.graph, names);
}

/// A tensor that was folded away, such as a Conv's before its BatchNorm, means what replaced it.
std::string find_tensor(std::string_view flag, const std::string& name, const Model& original,
                        const Model& prepared) {
  if (Index(prepared.graph).graph_of(name) == &prepared.graph) return name;
  if (const Node* producer = Index(original.graph).producer(name)) {
    for (const Node& node : prepared.graph.nodes) {
      if (std::ranges::contains(node.sources, producer->name)) return node.output();
    }
  }
  fail_usage("--{} {} is no activation of the model; name a node's output", flag, quote(name));
}

struct Feeds {
  Samples singles;
  Samples batches;
};

Feeds open_images(const Job& job, const Model& model, const NnapiOptions& options) {
  SampleOptions reading = with_default_preprocessing(options.samples);
  std::vector<InputSpec> inputs = input_specs(model);
  const auto input = std::ranges::find(inputs, false, &InputSpec::has_default);
  if (input == inputs.end()) fail("the model has no input to feed images to");
  if (!input->shape) input->shape = Shape(4, -1);
  Shape& shape = *input->shape;
  if (shape.size() == 4 && reading.images.size.empty()) {
    const bool is_last = shape[3] == 1 || shape[3] == 3;
    for (int64_t& size : std::span(shape).subspan(is_last ? 1 : 2, 2)) size = size < 0 ? 224 : size;
  }
  const Samples singles = open_samples(options.image_dir, reading, inputs, job.runtime.monitor);
  if (shape.size() != 4 || shape[0] >= 0 || singles->load(0).front().tensor.shape[0] != 1)
    return {singles, singles};
  shape[0] = static_cast<int64_t>(std::min(options.batch_size, singles->size()));
  return {singles, open_samples(singles, {}, inputs, {})};
}

NnapiReport write_nnapi_files(Job& job, const fs::path& model, const fs::path& table,
                              const NnapiOptions& options) {
  NnapiReport report{table, model.parent_path() / ("quant-" + model.filename().string())};
  FileClaims claims;
  claims.write("the table", table);
  claims.write("the quantized model", report.model);
  claims.add_options(options);
  const Runtime& runtime = job.runtime;
  Model original = claims.load("the model", model);
  forget_provenance(original);
  const Feeds feeds = open_images(job, original, options);
  fix_input_sizes(original, feeds.singles->load(0), /*keeps_batch=*/true);
  Model prepared = prepare(original, runtime);
  respell_for_onnx2daq(prepared);
  restore_constant_names(prepared);

  std::vector<std::string> starts;
  std::vector<std::string> ends;
  for (const Port& port : prepared.graph.inputs) {
    if (!port.default_value) starts.push_back(port.name);
  }
  const std::vector<std::string> inputs = starts;
  if (!options.quantize_after.empty())
    starts = {find_tensor("quantize_after", options.quantize_after, original, prepared)};
  ends.reserve(options.dequantize_after.size());
  for (const std::string& name : options.dequantize_after)
    ends.push_back(find_tensor("dequantize_after", name, original, prepared));
  const NnapiRegion region = find_nnapi_region(prepared, starts, ends);
  separate_constants(prepared, region);
  if (!region.unconvertible.empty()) {
    job.warn(
        fmt::format("onnx2daq cannot convert {} in float either; cut the model before that, and "
                    "run the rest yourself",
                    quote_list(region.unconvertible)));
  }
  PendingFile table_file(table);
  PendingModel model_file(report.model);

  Constraints constraints;
  constraints.own_rules = {
      with_rounded_weights(prepared, region), region.tensors,
      [&](const Calibration& ranges) { return plan_nnapi(prepared, region, ranges); }};
  const Plan plan =
      choose(job, {prepared, original, feeds.batches}, constraints, policy_for(Effort::plain)).plan;
  Model converted = prepared;
  replace_clips(converted, plan);
  std::vector<std::string> listed = region.tensors;
  if (options.float_input) {
    std::erase_if(listed, [&](const auto& name) { return std::ranges::contains(inputs, name); });
    job.warn(fmt::format(
        "the input stays float, but onnx2daq has no directive to quantize after {}; add that step "
        "to the converted model yourself",
        quote_list(starts)));
  }
  table_file.write(emit_nnapi_table(converted, plan, listed, ends));
  table_file.finish();
  Model retyped = emit_nnapi_model(converted, plan);
  fix_input_sizes(retyped, feeds.singles->load(0), /*keeps_batch=*/false);
  model_file.write(retyped, std::numeric_limits<uint64_t>::max());  // onnx2daq reads one file.

  if (!options.no_verify) {
    constexpr size_t kMostVerified = 200;
    const Samples checked = spread_of(feeds.singles, kMostVerified);
    report.verification = verify(runtime, {original, prepared, emit(converted, plan), checked});
  }
  report.batches = feeds.batches->size();
  report.quantized_nodes = region.nodes.size();
  report.float_nodes = prepared.graph.nodes.size() - region.nodes.size();
  report.warnings = job.warnings;
  std::vector<PendingFile*> files = model_file.files();
  files.push_back(&table_file);
  commit_together(files);
  return report;
}

}  // namespace

NnapiReport nnapi(const fs::path& model, const fs::path& table, const NnapiOptions& options,
                  const Monitor& monitor) {
  validate(options);
  RuntimeOptions running = options.runtime;
  running.threads = running.threads.value_or(options.num_workers);
  Job job(running, monitor);
  job.runtime.integers = Integers::simulated;
  return checking_blame(job.runtime, {model},
                        [&] { return write_nnapi_files(job, model, table, options); });
}

}  // namespace onnxq
