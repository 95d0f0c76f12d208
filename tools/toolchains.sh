# Installs the other projects' exporters and loaders that tests/toolchains/ runs. Sourced by ./dev.

# Prints a list without its pins if $newest is set.
toolchain_list() { # FILE
  if [[ -z $newest ]]; then
    cat "tests/toolchains/$1"
  else
    sed -E 's/==[0-9.]+$//; s/(.)@[0-9.]+$/\1@latest/; s/(pytorch|torchvision)=[0-9.]+=/\1=*=/' \
      "tests/toolchains/$1"
  fi
}

# Runs COMMAND with a copy of the list as its last argument, unless that list is installed already.
install_list() { # PREFIX FILE COMMAND...
  local copy="$1/lists/$2"
  [[ -z $newest ]] && cmp -s "$copy.done" <(toolchain_list "$2") && return
  mkdir -p "$(dirname "$copy")"
  toolchain_list "$2" >"$copy"
  "${@:3}" "$copy" >&2
  mv "$copy" "$copy.done"
}

install_python_packages() { # PREFIX LIST
  "$1/bin/uv" pip install --quiet --python "$1/bin/python" ${newest:+--upgrade} \
    --excludes tests/toolchains/excluded.txt --requirements "$2"
}

install_npm_packages() { # PREFIX LIST
  PATH="$1/bin:$PATH" xargs npm install --silent --ignore-scripts --prefix "$1" <"$2"
}

# An overlay is a folder of packages that a test puts before the others, to run another version.
install_overlay() { # PREFIX NAME LIST
  rm -rf "$1/overlays/$2"
  "$1/bin/uv" pip install --quiet --python "$1/bin/python" --target "$1/overlays/$2" \
    --excludes tests/toolchains/excluded.txt --requirements "$3"
}

# Also puts them first on the paths. With `newest`, they get an environment of their own.
use_toolchains() { # [newest]
  local newest=${1:-} overlay
  local folder=.deps/toolchains${newest:+-newest}
  local prefix="$PWD/$folder"
  mkdir -p .deps
  toolchain_list environment.yml >"$folder.yml"
  use_environment "$folder.yml" "$folder"
  install_list "$prefix" requirements.txt install_python_packages "$prefix"
  for overlay in tests/toolchains/overlays/*.txt; do
    overlay=$(basename "$overlay" .txt)
    install_list "$prefix" "overlays/$overlay.txt" install_overlay "$prefix" "$overlay"
  done
  install_list "$prefix" npm.txt install_npm_packages "$prefix"
}
