# Scrapes the pods of deploy/kubernetes. The rules rely on these two job names.
rule_files:
  - alerts.yaml

scrape_configs:
  - job_name: deskstream-worker
    kubernetes_sd_configs:
      - role: pod
        selectors:
          - role: pod
            label: app.kubernetes.io/name=deskstream,app.kubernetes.io/component=worker
    relabel_configs: &namespace
      - source_labels: [__meta_kubernetes_namespace]
        target_label: namespace

  - job_name: deskstream-console
    authorization: # from: deskstream keys add prometheus --role viewer
      credentials_file: /etc/prometheus/deskstream-key
    kubernetes_sd_configs:
      - role: pod
        selectors:
          - role: pod
            label: app.kubernetes.io/name=deskstream,app.kubernetes.io/component=console
    relabel_configs: *namespace
