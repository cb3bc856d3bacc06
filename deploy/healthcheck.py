#!/usr/bin/env python3
"""The serving images' health check. Unlike urllib, http.client ignores a container's proxy."""

import os
import sys
from http.client import HTTPConnection

port = os.environ.get("TIGON_PORT", "")  # a Kubernetes Service named tigon makes it a URL
connection = HTTPConnection("127.0.0.1", int(port) if port.isdigit() else 8000, timeout=4)
try:
    connection.request("GET", "/readyz")
    status = connection.getresponse().status
except OSError as error:
    sys.exit(f"not ready: {error}")
if status != 200:
    sys.exit(f"not ready: /readyz answered {status}")
