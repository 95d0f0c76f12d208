// The subcommands, one per file of the same name.
#pragma once

#include "flags.h"
#include "onnxq/capture.h"
#include "onnxq/monitor.h"

namespace onnxq::cli {

/// The user's program, for a command that runs one.
struct Program {
  std::vector<std::string> words;  ///< What follows `--`.
  /// Set by the command. onnxq ends in the same way.
  Ending ending;
  bool owns_output = true;  ///< So onnxq's own report goes to standard error.
};

struct Command {
  std::string name;
  std::string summary;
  std::string examples;
  std::vector<Flag> flags;
  /// Called once the flags are set. Returns what to print on standard output.
  std::function<std::string(const Monitor&)> run;
  std::shared_ptr<Program> program;
};

Command quantize_command();
Command capture_command();
Command try_command();
Command debug_command();
Command inspect_command();
Command calibrate_command();
Command costs_command();
Command samples_command();
Command nnapi_command();
Command completion_command();

inline std::vector<Command> all_commands() {
  return {quantize_command(), capture_command(),   try_command(),   debug_command(),
          inspect_command(),  calibrate_command(), costs_command(), samples_command(),
          nnapi_command(),    completion_command()};
}

}  // namespace onnxq::cli
