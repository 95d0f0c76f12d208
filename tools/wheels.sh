# Builds the wheels and checks them. Sourced by ./dev.

python_of() { # VERSION
  mkdir -p .deps
  printf 'dependencies:\n  - python=%s\n  - pip\n' "$1" >".deps/python$1.yml"
  ensure_environment ".deps/python$1.yml" ".deps/python$1"
  echo "$root/.deps/python$1/bin/python"
}

wheel_tool() { # MODULE ARGUMENT...
  ensure_environment tools/wheel_tools.yml .deps/wheel_tools
  .deps/wheel_tools/bin/python -m "$@"
}

# The library and the command come from a finished build, so each wheel compiles only the module.
# The wheels replace those in dist/ for that platform. SETTING is one more for scikit-build-core.
pack_wheels() { # BUILD PLATFORM SETTING VERSION...
  local folder=$1 platform=$2 version python wheel
  rm -rf "$folder/wheels" dist/onnxq-*"$platform".whl
  for version in "${@:4}"; do
    python=$(python_of "$version")
    "$python" -m pip wheel --quiet --no-deps --wheel-dir "$folder/wheels" \
      -C "build-dir=$folder/python$version" -C build.targets=_core \
      -C "cmake.define.ONNXQ_PREBUILT=$root/$folder" ${3:+-C "$3"} .
  done
  python -m wheel tags --remove --platform-tag "$platform" "$folder"/wheels/*.whl >/dev/null
  mkdir -p dist
  for wheel in "$folder"/wheels/*.whl; do
    case $platform in
      manylinux*) python tools/audit_wheel.py "$platform" "$wheel"; cp "$wheel" dist ;;
      macosx*) cp "$wheel" dist ;;
      win*) wheel_tool delvewheel repair --analyze-existing-exes --wheel-dir dist \
        --add-path "$cross/libraries/Library/bin" "$wheel" >/dev/null ;;
    esac
    ls "dist/${wheel##*/}"
  done
}

build_wheels() { # VERSION...
  local platform
  platform=manylinux_2_28_$(uname -m)
  [[ $(uname) != Darwin ]] || platform=macosx_${MACOSX_DEPLOYMENT_TARGET/./_}_$(uname -m)
  build release onnxq_cli
  pack_wheels build "$platform" "" "$@"
}

# Fails if a wheel that is tagged for the stable ABI calls anything else of Python's.
audit_stable_abi() {
  local wheel
  for wheel in dist/onnxq-*-abi3-*.whl; do
    [[ ! -e $wheel ]] || wheel_tool abi3audit --summary "$wheel"
  done
}
