# Builds for other machines, and runs the result in an emulator. Sourced by ./dev.
# Each function after `use_machine` works on the machine that it was given.

# Debian's stable release has the sources of the libraries that are compiled here, except ONNX.
debian_release=trixie
debian_sources=(abseil googletest highway libsoxr libzip protobuf simdjson yaml-cpp)

use_machine() { # MACHINE
  machine=${1:-}
  case $machine in
    linux-aarch64) platform=manylinux_2_28_aarch64 ;;
    win-64) platform=win_amd64 ;;
    *) echo "dev: name the machine: linux-aarch64 or win-64" >&2; return 2 ;;
  esac
  mkdir -p ".deps/cross/$machine"
  cross=$(realpath ".deps/cross/$machine")
  build_folder=build/$machine
}

# The version of a package in environment.yml, as a pattern for pip.
pinned() { environment_specs environment.yml | sed -nE "s/^$1(\[.*\])?=+([0-9.]+)$/\2.*/p"; }

ensure_foreign_environment() { # FILE NAME
  CONDA_SUBDIR=$machine CONDA_OVERRIDE_GLIBC=2.28 CONDA_OVERRIDE_WIN=10 \
    MAMBA_ADD_PIP_AS_PYTHON_DEPENDENCY=false CONDA_ADD_PIP_AS_PYTHON_DEPENDENCY=false \
    ensure_environment "$1" ".deps/cross/$machine/$2"
}

ensure_foreign_python() { # VERSION
  printf 'dependencies:\n  - python=%s\n' "$1" >"$cross/python$1.yml"
  ensure_foreign_environment "$cross/python$1.yml" "python$1"
  # The installer leaves a `lib` there, which Wine would take for Python's `Lib`.
  [[ $machine != win-64 ]] || rm -rf "$cross/python$1/lib"
}

install_foreign() { # PYTHON_VERSION FOLDER SPEC...
  local tags=(--platform "$platform")
  # pip does not take a tag to include the older ones.
  [[ $machine == win-64 ]] || tags+=(--platform=manylinux{_2_27,_2_26,_2_17,2014}_aarch64)
  python -m pip install --quiet --root-user-action ignore --no-compile --no-warn-conflicts \
    --only-binary :all: "${tags[@]}" --python-version "$1" --target "$2" "${@:3}"
}

# apt gets lists of its own, so the system's stay as they are.
fetch_sources() {
  local sources=$cross/../sources mirror name
  [[ ! -e $sources ]] || return 0
  local work=$sources.partial
  mirror=${DEBIAN_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)}
  if [[ -z $mirror ]]; then
    echo "dev: the sources come from Debian; run 'apt-get update' there, or set DEBIAN_MIRROR" >&2
    return 1
  fi
  rm -rf "$work"
  mkdir -p "$work"/{apt/partial,unpacked}
  echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $debian_release main" \
    >"$work/sources.list"
  local apt=(apt-get -qq -o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=-
    -o "Dir::State::Lists=$work/apt" -o "Dir::Cache=$work/apt")
  "${apt[@]}" update
  (cd "$work" && "${apt[@]}" source --only-source --download-only "${debian_sources[@]}" >/dev/null)
  python -m pip download --quiet --no-deps --no-binary onnx --dest "$work" "onnx==$(pinned onnx)"
  mv "$work"/onnx-*.tar.gz "$work/onnx_sdist.orig.tar.gz"
  for name in "${debian_sources[@]}" onnx; do
    mkdir "$work/unpacked/$name"
    tar -xf "$work/${name}"_*.orig.tar.?z --strip-components 1 -C "$work/unpacked/$name"
  done
  # Two things in ONNX that only Microsoft's compiler accepts.
  sed -i 's/<Windows.h>/<windows.h>/; s/ScopedResource<INVALID_HANDLE_VALUE/ScopedResource<HANDLE{}/' \
    "$work"/unpacked/onnx/onnx/{checker.cc,common/scoped_resource.h}
  mv "$work/unpacked" "$sources"
  rm -rf "$work"
}

configure_cross() { # SOURCE FOLDER ARGUMENT...
  mkdir -p "$2"
  cmake -S "$1" -B "$2" -G Ninja --toolchain "$cross/toolchain.cmake" -DCMAKE_BUILD_TYPE=Release \
    "${@:3}" >"$2/configure.log" 2>&1 || { cat "$2/configure.log" >&2; return 1; }
}

build_cross_dependencies() {
  ensure_environment "tools/cross/$machine-tools.yml" ".deps/cross/$machine/tools"
  ensure_foreign_environment tools/cross/libraries.yml libraries
  [[ -e $cross/packages ]] || install_foreign 3.12 "$cross/packages" --no-deps \
    'soundfile==0.14.*' "onnxruntime==$(pinned onnxruntime)"
  fetch_sources
  cmake -E copy_if_different cmake/cross/{CMakeLists.txt,toolchain.cmake} "$cross"
  configure_cross "$cross" "$cross/built" "-DNATIVE_HEADERS=$(realpath .deps/dev/include)"
  cmake --build "$cross/built" --parallel "$(build_jobs)" >&2
}

build_cross() { # TARGET...
  build_cross_dependencies
  configure_cross . "$build_folder" -DONNXQ_BUILD_PYTHON=OFF
  cmake --build "$build_folder" --parallel "$(build_jobs)" --target "$@" >&2
}

build_cross_wheels() { # VERSION...
  local version
  build_cross onnxq_cli
  for version; do ensure_foreign_python "$version"; done
  pack_wheels "$build_folder" "$platform" "cmake.define.CMAKE_TOOLCHAIN_FILE=$cross/toolchain.cmake" "$@"
}

# Runs a program of that machine. Shared libraries are also sought in `library_folder`.
emulate() { # PROGRAM ARGUMENT...
  if [[ $machine == win-64 ]]; then
    # Wine would offer to fetch .NET and a browser, and Python 3.12 crashes in its WMI. Its C library
    # lacks functions that NumPy calls, so Python gets Microsoft's, which lies beside it.
    LC_ALL=C.UTF-8 WINEPREFIX=$cross/wine WINEDEBUG=-all WINEPATH=${library_folder:-} \
      WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe,wbemprox=;ucrtbase=n,b' \
      wine "$@" </dev/null 2>&1 | cat
  else
    # This qemu also takes over the programs that the first one starts.
    local qemu=$cross/tools/bin/qemu-execve-aarch64
    QEMU_EXECVE=$qemu QEMU_CPU=neoverse-n1 QEMU_LD_PREFIX=$cross/tools/aarch64-conda-linux-gnu/sysroot \
      QEMU_SET_ENV=LD_LIBRARY_PATH=${library_folder:-} "$qemu" "$@"
  fi
}

# The C++ tests, then the wheel for that version of Python, installed with nothing of the build.
test_in_emulator() { # VERSION
  local python=$cross/python$1/bin/python packages=$root/$build_folder/installed
  local tests=$build_folder/bin/onnxq_tests libraries=$cross/libraries/lib
  if [[ $machine == win-64 ]]; then
    command -v wine >/dev/null || { echo "dev: install Wine, as by 'apt-get install wine'" >&2; return 1; }
    python=$cross/python$1/python.exe tests+=.exe libraries=$cross/libraries/Library/bin
    emulate winecfg -v win10
  fi
  build_cross onnxq_tests
  library_folder=$libraries emulate "$tests" --gtest_brief=1
  build_cross_wheels "$1"
  rm -rf "$packages"
  install_foreign "$1" "$packages" "$(echo dist/onnxq-*"$platform".whl)[ort]" jinja2 pillow soundfile
  # Later versions need a DLL that Wine 8 lacks.
  install_foreign "$1" "$packages" --no-deps "tokenizers$([[ $machine != win-64 ]] || echo ==0.19.1)"
  # On Linux, GCC's libraries stand for those that every system has, and that ONNX Runtime needs.
  library_folder=$(echo "$cross"/tools/lib/gcc/*/*) PYTHONPATH=$packages emulate \
    "$python" tests/package/use_wheel.py
}
