distributed:
  comm:
    require-encryption: true
    timeouts:
      connect: 60s
    tls:
      ca-file: /etc/dtdask/tls/ca.crt
      scheduler: {cert: /etc/dtdask/tls/tls.crt, key: /etc/dtdask/tls/tls.key}
      worker: {cert: /etc/dtdask/tls/tls.crt, key: /etc/dtdask/tls/tls.key}
      client: {cert: /etc/dtdask/tls/tls.crt, key: /etc/dtdask/tls/tls.key}
  scheduler:
    http:
      routes: [distributed.http.health] # HTTP asks for no certificate, so it serves only the probe
  worker:
    http:
      routes: []
    profile:
      enabled: false
  nanny:
    pre-spawn-environ:
      MALLOC_TRIM_THRESHOLD_: null # dask's own setting slows large allocations
