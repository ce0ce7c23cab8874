image:
  repository: dtdask # no image is published: build the Dockerfile, and push it where your nodes can pull
  tag: "" # by default the chart's appVersion; TAG@sha256:... pins it
  pullPolicy: IfNotPresent
  pullSecrets: [] # names of Secrets

job:
  file: "" # the text of a job file: --set-file job.file=job.toml. Without one, the release is only a cluster.
  flags: [] # for `dtdask run`; they replace the file's keys
  schedule: "" # five cron fields, such as "0 2 * * *". The job is then a CronJob, and never runs twice at once.
  timeZone: "" # of the schedule, such as Europe/Paris; by default the cluster's
  notify: # where `label` posts events. The URL is a secret, so it is refused in the file, the flags and env.
    existingSecret: "" # a Secret that holds the URL; only the job's pod gets it
    key: url
  retries: 6 # after an outage or a crash; evictions do not count
  resources:
    requests: {cpu: "1", memory: 4Gi}
    limits: {memory: 4Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}

worker:
  replicas: 2
  cores: 2 # of each pod, which runs one single-threaded process for each
  gpu: false # each pod takes one nvidia.com/gpu, and runs one process with a thread for each core
  memory: 4Gi # of each pod, in Mi or Gi; dask's limits are worked out from it
  nodeSelector: {}
  tolerations: []
  affinity: {}

scheduler:
  resources:
    requests: {cpu: 500m, memory: 2Gi}
    limits: {memory: 2Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}

s3:
  existingSecret: "" # a Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY
  endpoint: "" # for storage other than Amazon's
  region: ""

serviceAccount: # of the workers and the Job
  existing: "" # by default the chart makes one, with no rights
  annotations: {} # for the one that it makes, such as a cloud role

tls:
  existingSecret: "" # a Secret with ca.crt, tls.crt and tls.key; by default one is generated, once

networkPolicy:
  enabled: true
  clients: [] # NetworkPolicy peers that may also reach the scheduler's TLS port

podSecurityContext: # set these to null where the platform picks the numbers
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001

scratch: 20Gi # the most that a pod may put in /tmp: spilled data, kernels, the network, results on their way to a bucket
env: {} # NAME: text, for every pod; not for secrets
volumes: [] # for the workers and the Job, such as a shared disk of footage, or the network's folder
volumeMounts: []
