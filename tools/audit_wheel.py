"""Check wheels against one of auditwheel's policies: audit_wheel.py POLICY WHEEL...

The `auditwheel` command counts the versions of libstdc++ against a wheel even if the wheel holds
that library. This runs the same analysis, and counts only what is asked of the system's libraries.
"""

import sys
from pathlib import Path

from auditwheel.wheel_abi import analyze_wheel_abi


def audit(wheel: Path, policy_name: str) -> None:
    found = analyze_wheel_abi(
        None, None, wheel, frozenset(), disable_isa_ext_check=False, allow_graft=False
    )
    of_system = {
        library: versions
        for library, versions in found.versioned_symbols.items()
        if not library.startswith("libonnxq_")
    }
    limits = {
        "symbol versions": found.policies.versioned_symbols_policy(of_system),
        "libraries": found.ref_policy,
        "forbidden symbols": found.blacklist_policy,
        "instructions": found.machine_policy,
    }
    for what, policy in limits.items():
        if policy < found.policies.get_policy_by_name(policy_name):
            sys.exit(f"the {what} of {wheel} limit it to {policy.name}; see `auditwheel show`")


if __name__ == "__main__":
    for name in sys.argv[2:]:
        audit(Path(name), sys.argv[1])
