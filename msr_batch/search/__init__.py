"""Decide where the detector looks: the pilot, the fit, the control of recall, and the audit."""
