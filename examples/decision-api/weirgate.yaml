decisionApi: 127.0.0.1:9003
limits:
  pages: { rate: 100/day, algorithm: fixed-window, by: tenant, settle: "header:x-pages" }
  jobs: { algorithm: concurrency, max: 2, by: tenant }
