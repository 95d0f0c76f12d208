// The subcommands, one per file of the same name.
#pragma once

#include "flags.h"
#include "onnxq/monitor.h"

namespace onnxq::cli {

struct Command {
  std::string name;
  std::string summary;
  std::string examples;
  std::vector<Flag> flags;
  /// Called once the flags are set. Returns what to print on standard output.
  std::function<std::string(const Monitor&)> run;
};

Command quantize_command();
Command debug_command();
Command inspect_command();
Command calibrate_command();
Command samples_command();
Command nnapi_command();
Command completion_command();

inline std::vector<Command> all_commands() {
  return {quantize_command(), debug_command(), inspect_command(),   calibrate_command(),
          samples_command(),  nnapi_command(), completion_command()};
}

}  // namespace onnxq::cli
