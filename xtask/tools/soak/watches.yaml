- group: soak.windlass.dev
  version: v1
  kind: App
  chart: chart
