"""Train, compare and run railway fastener-defect detectors."""

from railfast.privacy import switch_off_telemetry

switch_off_telemetry()
