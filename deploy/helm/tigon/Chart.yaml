apiVersion: v2
name: tigon
description: The Tigon recommendation service and its retraining job, on your own Redis and bucket.
version: 0.1.0
kubeVersion: ">=1.29.0-0"
