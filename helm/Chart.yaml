apiVersion: v2
name: dtdask
description: A closed dask cluster for dtdask, and a Job that runs a job file on it
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.26.0-0" # the first with podFailurePolicy switched on
