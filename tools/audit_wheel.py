"""Fail unless the wheels run on every system that a manylinux tag promises.

    audit_wheel.py TAG WHEEL...

The checks are auditwheel's. Its command cannot be used, because it holds every symbol version
against the system's libraries, also those that the wheel takes from its own libstdc++.
"""

import sys
from pathlib import Path
from zipfile import ZipFile

from auditwheel.wheel_abi import analyze_wheel_abi


def find_faults(wheel: Path, tag: str) -> list[str]:
    with ZipFile(wheel) as archive:
        bundled = {Path(name).name for name in archive.namelist()}
    audit = analyze_wheel_abi(
        None, None, wheel, frozenset(), disable_isa_ext_check=False, allow_graft=False
    )
    from_system = {
        library: versions
        for library, versions in audit.versioned_symbols.items()
        if library not in bundled
    }
    oldest = {
        "symbol versions": audit.policies.versioned_symbols_policy(from_system),
        "system libraries": audit.ref_policy,
        "forbidden symbols": audit.blacklist_policy,
        "CPU instructions": audit.machine_policy,
    }
    # auditwheel ranks a policy higher the more systems it covers.
    promised = audit.policies.get_policy_by_name(tag)
    return [
        f"{wheel}: its {check} need {policy.name}, not {tag}"
        for check, policy in oldest.items()
        if policy < promised
    ]


if __name__ == "__main__":
    platform_tag, *wheels = sys.argv[1:]
    faults = [fault for wheel in wheels for fault in find_faults(Path(wheel), platform_tag)]
    sys.exit("\n".join(faults) or None)
