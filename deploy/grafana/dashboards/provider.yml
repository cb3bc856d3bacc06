apiVersion: 1

providers:
  - name: Tigon
    type: file
    options:
      path: /etc/grafana/provisioning/dashboards
