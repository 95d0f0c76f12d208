#include "capture/tapping.h"

#include <cstring>

#include "capture/tap_files.h"
#include "core/text.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

template <class Result>
Result call_tap(void* library, const char* name) {
  return reinterpret_cast<Result (*)()>(platform::find_symbol(library, name))();
}

}  // namespace

void write_quickly(const fs::path& path, std::string_view content) {
  const platform::Result<int> file = platform::create_file(path);
  std::error_code error =
      file ? platform::write_all(*file, std::as_bytes(std::span(content))) : file.error();
  if (const std::error_code closing = file ? platform::close(*file) : error; !error)
    error = closing;
  if (error) fail("cannot write {}: {}; make room there", quote_path(path), error.message());
}

Tapping::Tapping(const tap::Ledger& settings) {
  const std::vector<TapFile> files = tap_files();
  if (files.empty())
    fail(
        "a program's models can only be followed on Linux; record it there, or give `quantize` the "
        "model and its samples");
  const fs::path place = fs::absolute(folder());
  if (place.string().find_first_of(" :$") != std::string::npos) {
    fail("the loader cannot take a library from {}; set TMPDIR to a path without ` `, `:` or `$`",
         quote_path(place));
  }
  for (const auto& [name, content] : files) write_quickly(place / name, content);
  // Every byte is written now, since a full disk under a mapping would kill the program.
  write_quickly(place / tap::kLedgerFile,
                {reinterpret_cast<const char*>(&settings), sizeof settings});
  const auto loaded = platform::load_library(place / kTapLibrary);
  if (!loaded || !call_tap<bool>(*loaded, "onnxq_tap_open")) {
    fail("cannot load a library from {}: {}; set TMPDIR to a folder from which programs may run",
         quote_path(place), loaded ? "its files cannot be mapped" : printable(loaded.error()));
  }
  library_ = *loaded;
  start_ = std::chrono::steady_clock::now();
}

std::map<std::string, std::string> Tapping::environment() const {
  const fs::path place = fs::absolute(folder());
  const auto joined = [](const std::string& first, const std::string& second) {
    return first + (first.empty() || second.empty() ? "" : ":") + second;
  };
  // An allocator or a sanitizer that the user preloads must stay first.
  return {{"LD_PRELOAD", joined(platform::variable("LD_PRELOAD"), (place / kTapLibrary).string())},
          {"PYTHONPATH", joined(place.string(), platform::variable("PYTHONPATH"))}};
}

Ending Tapping::run(platform::Launch launch) {
  if (launch.words.empty()) fail_usage("no program was given");
  launch.variables = environment();
  start_ = std::chrono::steady_clock::now();
  const platform::Result<platform::Exit> exit = platform::run_attached(launch);
  if (!exit) {
    fail("cannot run {}: {}; give the program and its arguments as separate words",
         quote(launch.words[0]), exit.error().message());
  }
  return {exit->code, exit->signal, exit->was_interrupted};
}

Tapping::Seen Tapping::close() const {
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
  call_tap<void>(library_, "onnxq_tap_close");
  const MappedFile file = map_file(folder() / tap::kLedgerFile);
  if (file.bytes.size() != sizeof(tap::Ledger))
    fail("something changed the files in {}; keep the program out of it", quote_path(folder()));
  Seen seen{std::make_unique<tap::Ledger>(), elapsed.count()};
  std::memcpy(seen.ledger.get(), file.bytes.data(), sizeof(tap::Ledger));
  return seen;
}

std::string explain_no_runs(const tap::Ledger& ledger) {
  if (!ledger.problem.empty())
    return "the program could not be followed: " + printable(ledger.problem.c_str());
  const auto models = std::span(ledger.models).first(ledger.model_count);
  if (std::ranges::any_of(models, &tap::ModelEntry::started_runs))
    return "no run of the program's models succeeded; see its own messages";
  if (ledger.saw_runtime) {
    return "the program loaded ONNX Runtime but ran no model in it; give it real work, and check "
           "that it does not use another engine, such as PyTorch or OpenVINO";
  }
  return "the program did not load ONNX Runtime where onnxq can see it. It may use another engine; "
         "have the runtime built in, or open it by name (as C#, Go and some Rust programs do); run "
         "Python with -I, -E or -S; or hand the work to a container, a server or a process with a "
         "fresh environment. For Python, `with onnxq.capture(DIR):` works from inside";
}

}  // namespace onnxq
