# Helm values for prometheus-adapter, which hands the lag to deploy/kubernetes/scaling.yaml.
rules:
  external:
    - seriesQuery: deskstream_consumer_lag_records{namespace!=""}
      resources:
        overrides:
          namespace:
            resource: namespace
      # Every worker reports the whole group's lag.
      metricsQuery: max by (topic) (<<.Series>>{<<.LabelMatchers>>})
