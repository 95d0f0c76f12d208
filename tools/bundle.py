"""Copy the shared libraries that onnxq's binaries take from this conda environment next to them.

    bundle.py STRIP wheel PACKAGE
    bundle.py STRIP cross PACKAGE MACHINE_FOLDER
    bundle.py STRIP tree COMMAND LIBRARY ONNX_RUNTIME NAME_FOR_IT

auditwheel does the like, but leaves out libstdc++, of which most systems have too old a version.
On macOS delocate does the copying. For Windows delvewheel does, once the wheel is packed.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from elftools.elf.elffile import ELFFile

ENVIRONMENT = Path(sys.prefix)
# A second unwinder cannot share a stack with the system's, so the system's libgcc is used. Only a
# library that needs the float16 conversions of GCC 12 gets a copy. The loader reaches that copy
# after the system's, and so takes from it only what the system's lacks.
LIBGCC, NEW_LIBGCC_VERSION = "libgcc_s.so.1", b"GCC_12.0.0"
STB_WEAK, STB_GNU_UNIQUE = 2, 10
INFO_OFFSET = 4  # Of st_info in an Elf64_Sym
NOTICE_HEADER = """\
The bundled libraries are conda-forge's builds of the packages below, stripped and renamed. Each
is a separate file, which you may replace with your own build. A package's recipe, which names its
source archive and holds its patches, is in the conda-forge package of that name and version.

"""
CROSS_NOTICE = """
Each other folder here is that of a library that was compiled from Debian's source package or, for
ONNX, from its source distribution. libsndfile is the build in Python's soundfile package. It and
soxr are separate files too, and the rest are compiled in.
"""


def needed_libraries(binary: Path) -> list[str]:
    with binary.open("rb") as file:
        section = ELFFile(file).get_section_by_name(".dynamic")
        return [tag.needed for tag in section.iter_tags("DT_NEEDED")]


def needs_new_libgcc(binary: Path) -> bool:
    with binary.open("rb") as file:
        return NEW_LIBGCC_VERSION in ELFFile(file).get_section_by_name(".dynstr").data()


def weaken_unique_symbols(binary: Path) -> None:
    """The loader shares such symbols across a process, even with another version's libstdc++."""
    content = bytearray(binary.read_bytes())
    with binary.open("rb") as file:
        table = ELFFile(file).get_section_by_name(".dynsym")
        start, size, step = table["sh_offset"], table["sh_size"], table["sh_entsize"]
    for info in range(start + INFO_OFFSET, start + size, step):
        if content[info] >> 4 == STB_GNU_UNIQUE:
            content[info] = STB_WEAK << 4 | content[info] & 0xF
    binary.write_bytes(content)


def private_name(library: str) -> str:
    """The loader knows libraries by name, so another package's copy must not stand in for ours."""
    return library.replace("lib", "libonnxq_", 1)


def copy_licences(libraries: set[str], folder: Path, environments: list[Path]) -> None:
    notices = [NOTICE_HEADER]
    for record in sorted(file for each in environments for file in each.glob("conda-meta/*.json")):
        package = json.loads(record.read_text())
        if libraries.isdisjoint(Path(name).name for name in package["files"]):
            continue
        notices.append(f"{package['name']} {package['version']}: {package.get('license')}\n")
        texts = Path(package.get("extracted_package_dir") or record, "info/licenses")
        if texts.is_dir():
            shutil.copytree(texts, folder / package["name"], dirs_exist_ok=True)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "NOTICE").write_text("".join(notices))


def bundle(
    binaries: list[Path], folder: Path, strip: str, shared: set[str], origin: Path = ENVIRONMENT
) -> set[str]:
    """Returns the libraries copied. Those in `shared` keep their names, for the user's own code."""
    folder.mkdir(exist_ok=True)
    copied: set[str] = set()
    pending = list(binaries)
    while pending:
        binary = pending.pop()
        edits = [["--set-soname", binary.name]] if binary.parent == folder else []
        renames = []
        for library in needed_libraries(binary):
            source = origin / "lib" / library
            if not source.exists() or (library == LIBGCC and not needs_new_libgcc(binary)):
                continue
            name = library if library in shared else private_name(library)
            renames += ["--replace-needed", library, name] if name != library else []
            if library not in copied:
                copied.add(library)
                pending.append(fresh_copy(source, folder / name))
        edits += [renames] if renames else []
        edits.append(["--set-rpath", "$ORIGIN/" + os.path.relpath(folder, binary.parent)])
        subprocess.run([strip, "--strip-unneeded", binary], check=True)
        if not shared:
            weaken_unique_symbols(binary)
        for edit in edits:
            subprocess.run([ENVIRONMENT / "bin/patchelf", *edit, binary], check=True)
    return copied


def fresh_copy(source: Path, destination: Path) -> Path:
    """Writing over a library would crash the programs that have it loaded."""
    destination.unlink(missing_ok=True)
    return shutil.copyfile(source, destination)


def binaries_of(package: Path) -> list[Path]:
    return [*package.glob("_core*.so"), *package.glob("_core*.pyd"), *package.glob("bin/*")]


def bundle_wheel(strip: str, package: Path) -> None:
    if sys.platform == "darwin":
        delocate = [ENVIRONMENT / "bin/delocate-path", "--lib-path", "lib", package]
        subprocess.run(delocate, check=True)
        copied = {library.name for library in package.glob("lib/*")}
    else:
        copied = bundle(binaries_of(package), package / "lib", strip, set())
    copy_licences(copied, package / "licenses", [ENVIRONMENT])


def bundle_cross_wheel(strip: str, package: Path, machine: Path) -> None:
    libraries, licences = machine / "libraries", package / "licenses"
    if dlls := {dll.name for dll in libraries.glob("Library/bin/*.dll")}:
        subprocess.run([strip, *binaries_of(package)], check=True)
        copy_licences(dlls | {"libwinpthread.a"}, licences, [libraries, machine / "tools"])
    else:
        copied = bundle(binaries_of(package), package / "lib", strip, set(), libraries)
        copy_licences(copied, licences, [libraries])
    shutil.copytree(machine / "built/licenses", licences, dirs_exist_ok=True)
    with (licences / "NOTICE").open("a") as notice:
        notice.write(CROSS_NOTICE)


def bundle_tree(strip: str, command: Path, library: Path, runtime: Path, name: Path) -> None:
    folder = library.parent / "onnxq"
    # The C++ API passes standard types, so a program and onnxq must share one libstdc++.
    copied = bundle([command, library], folder, strip, {"libstdc++.so.6"})
    fresh_copy(runtime, folder / name)
    copy_licences(copied, folder / "licenses", [ENVIRONMENT])
    (folder / "licenses/onnxruntime").mkdir(exist_ok=True)
    for notice in ("LICENSE", "ThirdPartyNotices.txt"):
        shutil.copy(runtime.parent.parent / notice, folder / "licenses/onnxruntime")


if __name__ == "__main__":
    strip_program, kind, *paths = sys.argv[1:]
    if kind == "wheel":
        bundle_wheel(strip_program, *map(Path, paths))
    elif kind == "cross":
        bundle_cross_wheel(strip_program, *map(Path, paths))
    else:
        bundle_tree(strip_program, *map(Path, paths))
