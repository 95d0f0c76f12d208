#include <CLI/CLI.hpp>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <new>

#include "commands.h"
#include "console.h"
#include "help_groups.h"
#include "onnxq/process.h"
#include "platform/attached.h"
#include "signals.h"

namespace onnxq::cli {
namespace {

enum ExitCode { kDone = 0, kFailed = 1, kWrongUsage = 2, kBudgetNotMet = 3 };

/// Each flag of the command line, with the values that it was given.
using Given = std::vector<std::pair<const Flag*, std::vector<std::string>>>;

CLI::Option* add_flag(CLI::App& app, const Flag& flag, Given& given) {
  const Option& option = flag.option;
  std::string names = (flag.positional ? "" : "--") + std::string(option.name);
  if (std::string dashed = names; dashed.contains('_')) {
    std::ranges::replace(dashed, '_', '-');
    names += "," + dashed;
  }
  if (option.letter != 0) names = fmt::format("-{},{}", option.letter, names);
  std::string help(option.help);
  if (!flag.default_text.empty()) help += fmt::format(" (default: {})", flag.default_text);
  if (option.value.empty()) return app.add_flag_callback(names, [&flag] { flag.set(""); }, help);
  const auto set_each = [&flag, &given](const CLI::results_t& values) {
    std::ranges::for_each(std::span(values).last(flag.repeats ? values.size() : 1), flag.set);
    given.emplace_back(&flag, values);
    return true;
  };
  return app.add_option(names, set_each, help)
      ->option_text(flag.choices.empty() ? std::string(option.value) : flag.choices)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->required(flag.required);
}

CLI::App& add_command(CLI::App& app, const Command& command, Given& given) {
  CLI::App& subcommand = *app.add_subcommand(command.name, command.summary);
  std::string usage = fmt::format("onnxq {} [OPTIONS]", command.name);
  const std::vector<std::string_view> headings = help_groups(command);
  for (size_t i = 0; i < command.flags.size(); ++i) {
    const Flag& flag = command.flags[i];
    CLI::Option* option = add_flag(subcommand, flag, given);
    if (!headings[i].empty()) option->group(std::string(headings[i]));
    if (flag.positional) usage += fmt::format(" {}", flag.option.name);
  }
  if (command.program) usage += " -- PROGRAM [ARGUMENTS...]";
  // The examples go here, because a footer would come after all the flags.
  subcommand.usage(fmt::format("{}\n\nEXAMPLES:\n{}", usage, command.examples))->footer("");
  return subcommand;
}

/// A later value replaces an earlier one, so that a script can add to a command line.
void mention_repeats(const Given& given, const Monitor& monitor) {
  for (const auto& [flag, values] : given) {
    if (flag->repeats || std::ranges::count(values, values.back()) == std::ssize(values)) continue;
    const auto& say = flag->takes_path && !flag->option.is_output ? monitor.warning : monitor.note;
    if (!say) continue;
    say(fmt::format("--{} is given {} times, and only the last counts: `{}`", flag->option.name,
                    values.size(), printable(values.back())));
  }
}

/// Whether one of the command's files goes to this descriptor, where text would spoil it.
bool carries_a_file(const Given& given, int descriptor) {
  return !platform::is_terminal(descriptor) && std::ranges::any_of(given, [&](const auto& entry) {
    return entry.first->option.is_output && is_open_as(entry.second.back(), descriptor) &&
           !is_open_as(platform::null_device(), descriptor);
  });
}

/// Hands what follows `--` to the command's program. Returns how many words are onnxq's own.
int take_program(const Command& command, std::span<char*> words) {
  const auto own = std::span(words.begin(), std::ranges::find(words, std::string_view("--")));
  const auto asks_for_help = [](std::string_view word) { return word == "-h" || word == "--help"; };
  if (own.size() + 1 < words.size()) {
    command.program->words.assign(words.begin() + std::ssize(own) + 1, words.end());
  } else if (std::ranges::none_of(own, asks_for_help)) {
    throw UsageError(fmt::format("give the program to run after `--`, as in `{}`",
                                 command.examples.substr(2, command.examples.find('\n') - 2)));
  }
  return static_cast<int>(own.size());
}

int end_as(const Program& program, const std::string& report, bool is_wanted) {
  std::FILE* stream = program.owns_output ? stderr : stdout;
  if (is_wanted || !program.owns_output) std::fputs(report.c_str(), stream);
  std::fflush(stream);
  if (program.ending.signal != 0) platform::end_by_signal(program.ending.signal);
  return program.ending.code;
}

int run(int argc, char** argv, Console& console) {
  CLI::App app("Makes ONNX models smaller and faster, and checks that they are still right.",
               "onnxq");
  argv = app.ensure_utf8(argv);
  app.set_version_flag("--version", fmt::format("onnxq {}", version()));
  app.require_subcommand(0, 1);
  app.get_formatter()->enable_footer_formatting(false);
  app.footer("Run `onnxq COMMAND --help` for a command's options and examples.");
  const std::vector<Command> commands = all_commands();
  bool quiet = false;
  Given given;
  for (const Command& command : commands)
    add_command(app, command, given).add_flag("-q,--quiet", quiet, "Show no progress or notes");
  const auto named = std::ranges::find(commands, argc > 1 ? argv[1] : "", &Command::name);
  if (named != commands.end() && named->program) {
    platform::hold_signals();
    argc = take_program(*named, std::span(argv, argc));
  } else {
    exit_cleanly_on_signals();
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
  const bool may_report = !carries_a_file(given, platform::kStandardError);
  const Monitor monitor = may_report ? console.monitor(quiet) : Monitor();
  mention_repeats(given, monitor);
  const std::string result = chosen->run(monitor);
  console.clear_bar();
  if (chosen->program) return end_as(*chosen->program, result, !quiet);
  if (carries_a_file(given, platform::kStandardOutput)) {
    if (may_report) std::fputs(result.c_str(), stderr);
    return kDone;
  }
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
  onnxq::platform::prepare_standard_streams();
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
