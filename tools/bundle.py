"""Copy into a package the shared libraries that its binaries take from a conda environment.

auditwheel does the like, but leaves out libstdc++, of which most systems have too old a version.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from elftools.elf.elffile import ELFFile

# A second unwinder cannot share a stack with the system's, which is new enough.
SYSTEM_LIBRARIES = {"libgcc_s.so.1"}
STB_WEAK, STB_GNU_UNIQUE = 2, 10
INFO_OFFSET = 4  # Of st_info in an Elf64_Sym
NOTICE_HEADER = """\
The libraries in ../lib are conda-forge's builds of the packages below, stripped and renamed. Each
is a separate file, which you may replace with your own build. A package's recipe, which names its
source archive and holds its patches, is in the conda-forge package of that name and version.

"""


def needed_libraries(binary: Path) -> list[str]:
    with binary.open("rb") as file:
        section = ELFFile(file).get_section_by_name(".dynamic")
        return [tag.needed for tag in section.iter_tags("DT_NEEDED")]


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


def copy_licences(environment: Path, libraries: set[str], folder: Path) -> None:
    notices = [NOTICE_HEADER]
    for record in sorted((environment / "conda-meta").glob("*.json")):
        package = json.loads(record.read_text())
        if libraries.isdisjoint(name.removeprefix("lib/") for name in package["files"]):
            continue
        notices.append(f"{package['name']} {package['version']}: {package.get('license')}\n")
        texts = Path(package.get("extracted_package_dir") or record, "info/licenses")
        if texts.is_dir():
            shutil.copytree(texts, folder / package["name"], dirs_exist_ok=True)
    folder.mkdir(exist_ok=True)
    (folder / "NOTICE").write_text("".join(notices))


def bundle(environment: Path, package: Path, strip: Path) -> None:
    folder = package / "lib"
    folder.mkdir(exist_ok=True)
    copied: set[str] = set()
    pending = [*package.glob("*.so"), *package.glob("bin/*")]
    while pending:
        binary = pending.pop()
        edits = [["--set-soname", binary.name]] if binary.parent == folder else []
        renames = []
        for library in needed_libraries(binary):
            source = environment / "lib" / library
            if library in SYSTEM_LIBRARIES or not source.exists():
                continue
            renames += ["--replace-needed", library, private_name(library)]
            if library not in copied:
                copied.add(library)
                pending.append(shutil.copyfile(source, folder / private_name(library)))
        edits += [renames] if renames else []
        edits.append(["--set-rpath", "$ORIGIN/" + os.path.relpath(folder, binary.parent)])
        subprocess.run([strip, "--strip-unneeded", binary], check=True)
        weaken_unique_symbols(binary)
        for edit in edits:
            subprocess.run([environment / "bin/patchelf", *edit, binary], check=True)
    copy_licences(environment, copied, package / "licenses")


if __name__ == "__main__":
    bundle(*map(Path, sys.argv[1:]))
