#include "bundle/hub.h"

#include <cctype>
#include <nlohmann/json.hpp>

#include "bundle/companions.h"
#include "bundle/hub_client.h"
#include "bundle/quote_files.h"
#include "core/files.h"
#include "data/python_process.h"
#include "data/reader.h"
#include "data/text_file.h"
#include "platform/platform.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

bool is_hub_word(std::string_view word) {
  const auto is_allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
  };
  return !word.empty() && word[0] != '.' && word[0] != '-' && std::ranges::all_of(word, is_allowed);
}

/// Without `files`, the answer lists the repository's. With them, it names their folder.
nlohmann::json ask_hub(const std::string& id, const std::vector<std::string>& files,
                       const fs::path& named_python, const Monitor& monitor) {
  const TemporaryPath folder = TemporaryPath::folder();
  const fs::path script = folder.path() / "hub_client.py";
  const fs::path message = folder.path() / "message.json";
  const fs::path log = folder.path() / "log";
  const size_t at = id.find('@');
  write_whole(script, kHubClient);
  write_whole(message,
              nlohmann::json{{"repository", id.substr(0, at)},
                             {"revision", at == std::string::npos ? "main" : id.substr(at + 1)},
                             {"files", files}}
                  .dump());
  const std::string python = choose_python(named_python);
  const platform::Result<bool> succeeded =
      platform::run_program({python, "-B", script.string(), message.string()}, log, monitor.poll);
  if (!succeeded || !*succeeded) {
    fail(
        "{} is no file or folder here, and {} cannot seek it on the Hugging Face Hub: {}; check "
        "the "
        "path, or give --python a Python 3.10 or later that has `huggingface_hub`",
        quote(id), quote(python), succeeded ? last_line_of(log) : succeeded.error().message());
  }
  nlohmann::json answer =
      nlohmann::json::parse(read_text(message), nullptr, /*allow_exceptions=*/false);
  if (!answer.is_object()) fail_scratch("the list of the repository's files was cut short");
  if (answer.contains("error")) {
    fail(
        "{} is no file or folder here, and fetching it from the Hugging Face Hub failed ({}); "
        "check "
        "the name and the connection, or run `hf auth login` for a private or gated model",
        quote(id), printable(answer["error"].get<std::string>()));
  }
  return answer;
}

std::vector<fs::path> choose_models(const std::string& id, const std::vector<std::string>& files) {
  std::vector<fs::path> all;
  std::vector<std::string> anywhere;
  for (const fs::path file : files) {
    if (!is_model_name(file)) continue;
    anywhere.push_back(file.string());
    if (!file.has_parent_path() || file.parent_path() == "onnx") all.push_back(file);
  }
  const std::string repository = id.substr(0, id.find('@'));
  const std::string folder = repository.substr(repository.find('/') + 1) + "/";
  if (anywhere.empty()) {
    fail(
        "the Hugging Face repository {} has no ONNX file; export the model with `optimum-cli "
        "export "
        "onnx -m {} {}`, and quantize that folder",
        quote(id), repository, folder);
  }
  std::vector<fs::path> models = principal_models(all);
  if (models.empty()) {
    fail(
        "the Hugging Face repository {} has no float model at its top or in its onnx/, only {}; "
        "fetch one with `hf download {} FILE --local-dir {}`, and quantize that file",
        quote(id), quote_list(anywhere), repository, folder);
  }
  return models;
}

}  // namespace

bool is_hub_id(const fs::path& model) {
  const std::string text = model.string();
  const size_t slash = text.find('/');
  const size_t at = text.find('@');
  if (slash == std::string::npos || at < slash || is_model_name(model)) return false;
  const std::string owner = text.substr(0, slash);
  std::error_code ignored;
  return is_hub_word(owner) && is_hub_word(text.substr(0, at).substr(slash + 1)) &&
         (at == std::string::npos || is_hub_word(text.substr(at + 1))) &&
         !fs::exists(fs::symlink_status(owner, ignored));
}

ModelSet fetch_from_hub(const std::string& id, const fs::path& python, const Monitor& monitor) {
  std::vector<std::string> files = ask_hub(id, {}, python, monitor).at("files");
  const std::vector<fs::path> models = choose_models(id, files);
  std::erase_if(files, [&](const std::string& file) {
    const auto belongs_to = [&](const fs::path& model) {
      const std::string name = model.generic_string();
      return file == name || file == name + ".data" ||
             (file.starts_with(name + "_data") && !file.substr(name.size()).contains('/'));
    };
    return !is_companion(file) && std::ranges::none_of(models, belongs_to);
  });
  note(monitor,
       fmt::format("fetching {} and {} from the Hugging Face repository {}", quote_files(models),
                   count_of(files.size() - models.size(), "other file"), quote(id)));
  return {ask_hub(id, files, python, monitor).at("folder").get<std::string>(), models};
}

}  // namespace onnxq
