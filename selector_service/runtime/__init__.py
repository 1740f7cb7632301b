"""Fetching, converting, caching and running models on the CPU, with OpenVINO."""

import sys

# Importing openvino sends a usage event unless its telemetry package cannot be imported, in which case it takes a
# stub. A None entry makes that import fail, so only modules of this package may import openvino.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
