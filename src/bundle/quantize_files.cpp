#include "bundle/quantize_files.h"

#include "bundle/external_data.h"
#include "bundle/model_folder.h"
#include "bundle/replacing.h"
#include "core/text.h"
#include "data/reader.h"
#include "task/infer.h"

namespace onnxq {
namespace fs = std::filesystem;

QuantizeFiles::QuantizeFiles(const fs::path& model, const fs::path& output,
                             QuantizeOptions& options, fs::path staged)
    : model_path(resolve_model(model, options.samples)),
      output_path(output),
      options_(options),
      staged_(std::move(staged)) {
  if (!staged_.empty()) layout_ = data_layout_for(model_path, output.filename(), options.bundle);
  claims_.read("the model", model_path);
  if (is_paddle_folder(model)) claims_.read("the model's settings", model / kPaddleConfig);
  if (is_paddle_folder(model) && !is_model_name(output)) {
    output_path = output / kPaddleModel;
    config_source_ = model / kPaddleConfig;
    config_path_ = output / kPaddleConfig;
  }
  claims_.write("--output", output_path);
  claims_.write("the settings in --output", config_path_);
  claims_.add_options(options);
  for (const fs::path& file : task_files(model_path, {}))
    claims_.read("the model's settings", file);
  if (config_path_.empty()) return;
  require_replaceable_model(output_path, model_path);
  require_replaceable_copy(config_path_, config_source_);
}

Model QuantizeFiles::load_model() {
  Model model = claims_.load("the model", model_path);
  // Inside the file, a large model's weights would be copied twice on their way there.
  if (options_.external_data || model.stored_bytes > kMostInlineBytes) {
    inline_limit_ = 0;
    claim_data_file("--output", output_path, layout_);
    claim_data_file("--save-float", options_.save_float);
  }
  return model;
}

void QuantizeFiles::claim_data_file(const std::string& flag, const fs::path& model,
                                    const DataLayout& layout) {
  if (model.empty()) return;
  const fs::path data = data_file_of(model, layout);
  claims_.write("the external data of " + flag, data);
  require_replaceable_data(data, model);
}

void QuantizeFiles::open() {
  output_.emplace(staged_.empty() ? output_path : staged_, layout_);
  if (!config_path_.empty()) config_.emplace(config_path_).write(map_file(config_source_).bytes);
  if (!options_.save_float.empty()) float_model_.emplace(options_.save_float);
  if (!options_.save_overrides.empty()) overrides.emplace(options_.save_overrides);
  if (!options_.json_report.empty()) json.emplace(options_.json_report);
  if (!options_.html_report.empty()) html.emplace(options_.html_report);
}

uint64_t QuantizeFiles::write_output(const Monitor& monitor, const Model& model) {
  if (needs_data_file(model, inline_limit_)) {
    claim_data_file("--output", output_path, layout_);
    if (std::error_code ignored; staged_.empty() && fs::is_symlink(output_path, ignored)) {
      note(monitor,
           fmt::format("{} is a link, so the weights go beside its target; load the model as {}",
                       quote_path(output_path), quote_path(real_path(output_path))));
    }
  }
  return output_->write(model, inline_limit_);
}

void QuantizeFiles::write_float_model(const Model& model) {
  if (needs_data_file(model, inline_limit_)) claim_data_file("--save-float", options_.save_float);
  float_model_->write(model, inline_limit_);
}

void QuantizeFiles::commit() {
  std::vector<PendingFile*> files;
  for (std::optional<PendingFile>* file : {&overrides, &json, &html, &config_}) {
    if (*file) files.push_back(&**file);
  }
  if (float_model_) files.append_range(float_model_->files());
  files.append_range(output_->files());
  commit_together(files);
}

}  // namespace onnxq
