#include <CLI/CLI.hpp>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <new>

#include "commands.h"
#include "console.h"
#include "onnxq/process.h"
#include "signals.h"

namespace onnxq::cli {
namespace {

enum ExitCode { kDone = 0, kFailed = 1, kWrongUsage = 2, kBudgetNotMet = 3 };

void add_flag(CLI::App& app, const Flag& flag) {
  const Option& option = flag.option;
  std::string names = (flag.positional ? "" : "--") + std::string(option.name);
  if (std::string dashed = names; dashed.contains('_')) {
    std::ranges::replace(dashed, '_', '-');
    names += "," + dashed;
  }
  if (option.letter != 0) names = fmt::format("-{},{}", option.letter, names);
  std::string help(option.help);
  if (!flag.default_text.empty()) help += fmt::format(" (default: {})", flag.default_text);
  if (option.value.empty()) {
    app.add_flag_callback(names, [&flag] { flag.set(""); }, help);
    return;
  }
  const auto set_each = [&flag](const CLI::results_t& values) {
    std::ranges::for_each(values, flag.set);
    return true;
  };
  app.add_option(names, set_each, help)
      ->option_text(flag.choices.empty() ? std::string(option.value) : flag.choices)
      ->multi_option_policy(flag.repeats ? CLI::MultiOptionPolicy::TakeAll
                                         : CLI::MultiOptionPolicy::TakeLast)
      ->required(flag.required);
}

int run(int argc, char** argv, Console& console) {
  CLI::App app("Makes ONNX models smaller and faster, and checks that they are still right.",
               "onnxq");
  app.set_version_flag("--version", fmt::format("onnxq {}", version()));
  app.require_subcommand(0, 1);
  app.get_formatter()->enable_footer_formatting(false);
  app.footer("Run `onnxq COMMAND --help` for a command's options and examples.");
  const std::vector<Command> commands = all_commands();
  bool quiet = false;
  for (const Command& command : commands) {
    CLI::App& subcommand = *app.add_subcommand(command.name, command.summary);
    subcommand.footer("Examples:\n" + command.examples);
    for (const Flag& flag : command.flags) add_flag(subcommand, flag);
    subcommand.add_flag("-q,--quiet", quiet, "Show no progress or notes");
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const std::string command =
        app.get_subcommands().empty() ? "" : " " + app.get_subcommands().front()->get_name();
    throw UsageError(fmt::format("{}; see `onnxq{} --help`", printable(error.what()), command));
  }
  const auto chosen = std::ranges::find_if(
      commands, [&](const Command& command) { return app.got_subcommand(command.name); });
  if (chosen == commands.end()) {
    std::fputs(app.help().c_str(), stderr);
    return kWrongUsage;
  }
  const std::string result = chosen->run(console.monitor(quiet));
  console.clear_bar();
  if (std::fputs(result.c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
    // A reader such as `head` that has seen enough is no failure.
    if (errno != EPIPE)
      throw Error(fmt::format("cannot write to standard output: {}", std::strerror(errno)));
  }
  return kDone;
}

}  // namespace
}  // namespace onnxq::cli

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): only if printing fails.
  using namespace onnxq::cli;
  exit_cleanly_on_signals();
  Console console;
  try {
    return run(argc, argv, console);
  } catch (const onnxq::UsageError& error) {
    console.message("error", error.what());
    return kWrongUsage;
  } catch (const onnxq::BudgetError& error) {
    console.message("error", error.what());
    return kBudgetNotMet;
  } catch (const std::bad_alloc&) {
    console.message("error", "out of memory; try fewer --threads or smaller samples");
  } catch (const std::exception& error) {
    console.message("error", onnxq::printable(error.what()));
  }
  return kFailed;
}
