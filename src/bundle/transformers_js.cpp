// transformers.js picks `onnx/NAME<suffix>.onnx` by the dtype that its caller names.
#include "analyze/model_form.h"
#include "bundle/each_model.h"
#include "bundle/external_data.h"
#include "bundle/loaders.h"
#include "bundle/model_card.h"
#include "bundle/output_folder.h"
#include "bundle/quantize_files.h"
#include "bundle/replacing.h"
#include "data/bytes.h"
#include "data/python_process.h"
#include "data/settings.h"
#include "data/text_file.h"
#include "feed/model_samples.h"
#include "feed/own_samples.h"
#include "graph/provenance.h"
#include "request/request.h"
#include "runtime/job.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

struct Dtype {
  std::string_view name;
  std::string_view suffix;
  TargetName target;
  std::optional<DataType> weights;
  std::optional<FloatType> floats;
  bool reduces_range = false;
  bool repeats_previous = false;  ///< The same model under a second name.
};

// The library also runs the 8-bit files under Node.js, where a CPU without VNNI saturates on int8
// weights of the full range. uint8 weights are exact there, so `q8`, the default, gets those.
// `fp16` only converts the model, so that older releases of the library load it too.
// clang-format off
constexpr auto kDtypes = std::to_array<Dtype>({
    {"q8",    "_quantized", TargetName::wasm,    DataType::uint8},
    {"uint8", "_uint8",     TargetName::wasm,    DataType::uint8, std::nullopt, false, true},
    {"int8",  "_int8",      TargetName::wasm,    DataType::int8,  std::nullopt, true},
    {"fp16",  "_fp16",      TargetName::ort_cpu, std::nullopt,    FloatType::float16},
    {"q4",    "_q4",        TargetName::webgpu,  DataType::int4,  FloatType::float32},
    {"q4f16", "_q4f16",     TargetName::webgpu,  DataType::int4,  FloatType::float16},
});
// clang-format on

fs::path bundled_name(const fs::path& model, std::string_view suffix) {
  return fs::path("onnx") / model.stem().concat(suffix).concat(".onnx");
}

void refuse_choices_of_form(const QuantizeOptions& options) {
  QuantizeOptions chosen{.scheme = options.scheme,
                         .tune = options.tune,
                         .prefer = options.prefer,
                         .max_size = options.max_size};
  chosen.scheme.keep_fp32.clear();
  chosen.scheme.exclude_nodes.clear();
  chosen.scheme.block_size.reset();
  if (const std::vector<std::string> flags = flags_of(chosen); !flags.empty()) {
    fail_usage("--bundle transformers.js chooses each file's form and target itself; drop {}",
               flags[0] == "--prefer" ? "--prefer and --format" : flags[0]);
  }
}

QuantizeOptions options_for(const Dtype& dtype, QuantizeOptions options) {
  SchemeOptions& scheme = options.scheme;
  scheme.target = dtype.target;
  scheme.weight_type = dtype.weights;
  scheme.float_type = dtype.floats;
  scheme.reduce_range = dtype.reduces_range;
  scheme.weights_only = dtype.weights == DataType::int4;
  if (!scheme.weights_only) scheme.block_size.reset();
  if (dtype.target != TargetName::wasm) options.costs.clear();
  return options;
}

/// Text is tokenized, and a decoder's runs are generated, once for all the dtypes.
QuantizeOptions with_open_samples(const Job& job, const fs::path& source, QuantizeOptions options) {
  const Model model = load_model(source);
  if (!is_given(options.calibration) && options.effort != Effort::plain &&
      can_write_samples(model, options.samples))
    options.calibration = write_own_samples(job.runtime, model, options.samples);
  for (SampleInput* input : {&options.calibration, &options.eval}) {
    if (is_given(*input)) *input = open_model_samples(*input, options.samples, model, job.runtime);
  }
  if (is_given(options.calibration) || is_given(options.eval))
    options.samples = {.state = options.samples.state};
  return options;
}

/// A model refers to its external data by name, so only one without any can be copied as it is.
void copy_model(const fs::path& source, const fs::path& target, const DataLayout& layout) {
  Model model = load_model(source);
  if (model.data_files.empty() && layout.files == 0)
    return write_whole(target, as_text(map_file(source).bytes));
  // This marks the file as one that a later run may replace.
  if (!model.metadata.contains(kProvenanceKey)) write_provenance(model);
  PendingModel file(target, layout);
  file.write(model, model.data_files.empty() ? kMostInlineBytes : 0);
  file.commit();
}

/// optimum exports to the top of a folder, so an earlier run there left a copy in `onnx/`.
ModelNames without_copies(ModelNames names) {
  const ModelNames all = names;
  std::erase_if(names, [&](const fs::path& name) {
    return name.has_parent_path() && std::ranges::contains(all, name.filename());
  });
  return names;
}

class BrowserBundle {
 public:
  BrowserBundle(const ModelSet& models, const fs::path& output, const QuantizeOptions& options,
                const Monitor& monitor)
      : source_(models.folder),
        names_(without_copies(models.names)),
        output_(output),
        options_(options),
        monitor_(monitor),
        config_(find_beside(source_ / names_[0], "config.json")),
        products_(list_products()),
        folder_(source_, products_, output, options, claims_, monitor,
                {"config.json", "README.md"}) {}

  std::vector<QuantizeReport> write() && {
    require_replaceable_config();
    std::optional<PendingFile> json;
    if (!options_.json_report.empty()) json.emplace(std::exchange(options_.json_report, {}));
    for (const fs::path& name : names_) write_dtypes(name);
    require_replaceable_config();
    write_whole(folder_.stage("config.json"), config_for(config_, stored_));
    write_whole(folder_.stage("README.md"), with_file_table(earlier_card(), rows_));
    if (json) json->write(to_json(reports_));
    if (json) json->finish();
    folder_.commit(json);
    return std::move(reports_);
  }

 private:
  bool is_in_place(const fs::path& model) const {
    return real_path(source_ / model) == real_path(output_ / bundled_name(model, ""));
  }

  std::vector<Product> list_products() {
    claims_.add_options(options_);
    std::vector<Product> products;
    for (const fs::path& name : names_) {
      if (form_of(claims_.load("the model", source_ / name)) != ModelForm::floating)
        fail("{} is quantized already; give the float model", quote_path(source_ / name));
      if (!is_in_place(name)) products.push_back({source_ / name, bundled_name(name, "")});
      for (const Dtype& dtype : kDtypes)
        products.push_back({source_ / name, bundled_name(name, dtype.suffix)});
    }
    if (config_.empty()) {
      fail(
          "no config.json lies beside {}, and transformers.js needs one; give the whole folder "
          "that was exported",
          quote_path(source_ / names_[0]));
    }
    // A damaged file shows now, and not after the long work.
    config_for(config_, {});
    earlier_card();
    claims_.write("the model card", output_ / "README.md");
    if (real_path(config_) != real_path(output_ / "config.json"))
      claims_.write("the settings in --output", output_ / "config.json");
    return products;
  }

  void require_replaceable_config() const {
    const fs::path target = output_ / "config.json";
    if (holds_other_bytes(target, config_) && !is_same_config(target, config_))
      require_replaceable_copy(target, config_);
  }

  /// The table joins the card that the output has, else the source's.
  std::string earlier_card() const {
    std::error_code ignored;
    for (const fs::path& card : {output_ / "README.md", config_.parent_path() / "README.md"}) {
      if (fs::is_regular_file(card, ignored)) return read_text(card);
    }
    return {};
  }

  DataLayout layout_of(const fs::path& model, const fs::path& name) const {
    return data_layout_for(source_ / model, name.filename(), options_.bundle);
  }

  /// Counts the files that were staged for `name`, and returns their size.
  uint64_t record_files(const fs::path& model, const fs::path& name) {
    const DataLayout layout = layout_of(model, name);
    uint64_t bytes = fs::file_size(folder_.stage(name));
    size_t count = 0;
    for (;; ++count) {
      const fs::path data = name.parent_path() / data_file_name(name, layout, count);
      if (!fs::exists(folder_.stage(data))) break;
      require_replaceable_data(output_ / data, output_ / name);
      bytes += fs::file_size(folder_.stage(data));
    }
    stored_[name.filename().string()] = {model.stem().string(), count};
    return bytes;
  }

  void write_float_model(const fs::path& model) {
    const fs::path name = bundled_name(model, "");
    if (!is_in_place(model))
      copy_model(source_ / model, folder_.stage(name), layout_of(model, name));
    const uint64_t bytes =
        is_in_place(model) ? load_model(source_ / model).stored_bytes : record_files(model, name);
    rows_.push_back({name, "fp32", "Any", bytes, /*is_float=*/true});
  }

  void write_dtypes(const fs::path& model) {
    write_float_model(model);
    const Job job(options_.runtime, monitor_);
    const QuantizeOptions shared = run_on(model, names_, monitor_, [&](const Monitor& /*named*/) {
      return with_open_samples(job, source_ / model, options_);
    });
    const ModelNames all(std::from_range, std::views::transform(products_, &Product::name));
    fs::path previous;
    for (const Dtype& dtype : kDtypes) {
      const fs::path name = bundled_name(model, dtype.suffix);
      QuantizeReport report = run_on(name, all, monitor_, [&](const Monitor& listener) {
        if (dtype.repeats_previous) {
          copy_model(folder_.stage(previous), folder_.stage(name), layout_of(model, name));
          return reports_.back();
        }
        QuantizeReport made = quantize_staged(source_ / model, output_ / name, folder_.stage(name),
                                              options_for(dtype, shared), listener);
        made.warnings.insert_range(made.warnings.begin(), job.warnings);
        return made;
      });
      report.output = output_ / name;
      report.output_bytes = record_files(model, name);
      rows_.push_back({name, dtype.name,
                       dtype.target == TargetName::wasm ? "WebAssembly" : "WebGPU",
                       report.output_bytes, /*is_float=*/false, report.verification});
      reports_.push_back(std::move(report));
      previous = name;
    }
  }

  fs::path source_;
  ModelNames names_;
  fs::path output_;
  QuantizeOptions options_;
  Monitor monitor_;
  fs::path config_;
  FileClaims claims_;
  std::vector<Product> products_;
  OutputFolder folder_;
  std::map<std::string, StoredModel> stored_;
  std::vector<CardRow> rows_;
  std::vector<QuantizeReport> reports_;
};

}  // namespace

std::vector<QuantizeReport> bundle_for_transformers_js(const ModelSet& models,
                                                       const fs::path& output,
                                                       const QuantizeOptions& options,
                                                       const Monitor& monitor) {
  validate(options);
  refuse_choices_of_form(options);
  refuse_options_of_one_model(options, "--bundle transformers.js writes several");
  return BrowserBundle(models, output, options, monitor).write();
}

}  // namespace onnxq
