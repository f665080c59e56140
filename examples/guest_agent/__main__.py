"""`python -m examples.guest_agent` gets the packages with apt, and builds in build/guest-agent/."""

import json
import sys

import sysextctl
from examples.guest_agent import NAME, prepare
from scripts.packages import ROOT, SetupError

FOLDER = ROOT / "build/guest-agent"

try:
    entry = prepare(FOLDER, list(sysextctl.Arch))
    (FOLDER / "sysext.yaml").write_text(json.dumps({"extensions": {NAME: entry}}, indent=2) + "\n")
    for built in sysextctl.build(
        settings=sysextctl.Settings(file=FOLDER / "sysext.yaml"), out=FOLDER / "dist"
    ):
        print(built.path)
except (SetupError, sysextctl.SysextError) as error:
    sys.exit(f"error: {error}")
