#include <algorithm>

#include "commands.h"

namespace onnxq::cli {
namespace {

/// The branches of a shell `case` on "COMMAND PREVIOUS_WORD". No words means a file name.
std::string branches(const Command& command) {
  std::string text;
  std::string names = "--help --quiet";
  for (const Flag& flag : command.flags) {
    if (flag.positional) continue;
    names += fmt::format(" --{}", flag.option.name);
    if (flag.choices.empty()) continue;
    std::string words = flag.choices;
    std::ranges::replace(words, '|', ' ');
    text += fmt::format("    '{} --{}') words='{}' ;;\n", command.name, flag.option.name, words);
  }
  return text +
         fmt::format("    '{} '*) [[ $word == -* ]] && words='{}' ;;\n", command.name, names);
}

std::string completion_script() {
  std::string names = "--help --version";
  std::string cases;
  for (const Command& command : all_commands()) {
    names += " " + command.name;
    cases += branches(command);
  }
  return fmt::format(R"(_onnxq() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} words=
  case "${{COMP_WORDS[1]}} ${{COMP_WORDS[COMP_CWORD-1]}}" in
{}  esac
  ((COMP_CWORD == 1)) && words='{}'
  COMPREPLY=($(compgen -W "$words" -- "$word"))
}}
complete -o default -F _onnxq onnxq
)",
                     cases, names);
}

}  // namespace

Command completion_command() {
  return {.name = "completion",
          .summary = "Print the script that completes commands, flags and choices in Bash",
          .examples = "  eval \"$(onnxq completion)\"",
          .run = [](const Monitor& /*monitor*/) { return completion_script(); }};
}

}  // namespace onnxq::cli
