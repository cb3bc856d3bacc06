"""What a trained model is, and how it answers."""

import os

# ONNX Runtime reads this as it is imported, and nothing of Tigon's imports it before this package.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
