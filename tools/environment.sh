# Creates conda-forge environments with whichever installer the machine has. Sourced by ./dev.

this_machine() {
  case $(uname -sm) in
    'Linux x86_64') echo linux-64 ;;
    Linux*) echo "linux-$(uname -m)" ;;
    *) echo "osx-$(uname -m)" ;;
  esac
}

# A line that ends in a comment such as `# [linux]` or `# [linux-64]` is only for those machines.
lines_for_this_machine() { # FILE
  local machine
  machine=$(this_machine)
  sed -E -e "s/ +# \[($machine|${machine%-*})\]$//" -e '/ # \[[a-z0-9-]+\]$/d' "$1"
}

conda_specs() { lines_for_this_machine "$1" | sed -n '/^dependencies:/,${/^  - pip:/d;s/^  - *//p;}'; }
pip_specs() { lines_for_this_machine "$1" | sed -n '/^  - pip:/,$s/^    *- *//p'; }
environment_specs() { conda_specs "$1"; pip_specs "$1"; }

create_with_pixi() { # FILE PREFIX
  local project="$2.pixi"
  rm -rf "$project"
  lines_for_this_machine "$1" >"$project.yml"
  pixi init --quiet --import "$project.yml" "$project"
  pixi install --manifest-path "$project/pixi.toml" --all
  ln -s "$(dirname "$(dirname "$(ls "$project"/.pixi/envs/*/bin/python | head -n 1)")")" "$2"
}

create_with_rattler() { # PREFIX SPEC...
  local packages="$PWD/.deps/rattler"
  python3 -m pip install --quiet --upgrade --target "$packages" py-rattler 2>/dev/null &&
    PYTHONPATH="$packages" python3 tools/create_environment.py "$@"
}

create_environment() { # FILE PREFIX
  local specs=() spec tool
  while read -r spec; do specs+=("$spec"); done < <(conda_specs "$1")
  for tool in micromamba mamba conda; do
    if command -v "$tool" >/dev/null; then
      "$tool" create --yes --quiet --prefix "$2" --override-channels -c conda-forge "${specs[@]}"
      return
    fi
  done
  if command -v pixi >/dev/null; then
    create_with_pixi "$1" "$2"
  elif ! create_with_rattler "$2" "${specs[@]}"; then
    echo "dev: install micromamba (or mamba, conda or pixi), then run this command again" >&2
    return 1
  fi
}

# Creates the environment if it is missing or lacks one of FILE's specs.
ensure_environment() { # FILE FOLDER
  local prefix="$PWD/$2"
  if [[ ! -e $prefix || ! -e $prefix.specs ]] || grep -qvxFf "$prefix.specs" <(environment_specs "$1"); then
    echo "dev: creating $2 from $1 (once; it takes a few minutes)" >&2
    mkdir -p .deps
    rm -rf "$prefix" "$prefix.specs"
    create_environment "$1" "$prefix" >&2
    if [[ -n $(pip_specs "$1") ]]; then
      pip_specs "$1" | xargs "$prefix/bin/python" -I -m pip install --quiet --root-user-action ignore >&2
    fi
    environment_specs "$1" >"$prefix.specs"
  fi
}

# Also puts it first on the paths.
use_environment() { # FILE FOLDER
  local prefix="$PWD/$2"
  ensure_environment "$@"
  export PATH="$prefix/bin:$PATH" CMAKE_PREFIX_PATH="$prefix" CXX="$prefix/bin/c++"
  if [[ $(uname) == Darwin ]]; then
    export CXX="$prefix/bin/clang++" MACOSX_DEPLOYMENT_TARGET=${MACOSX_DEPLOYMENT_TARGET:-14.0}
  fi
  export PYTHONNOUSERSITE=1 ORT_DISABLE_TELEMETRY=1
  unset PYTHONPATH PYTHONHOME
}
