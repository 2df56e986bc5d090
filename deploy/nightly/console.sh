#!/bin/sh
# Starts a pod like the nightly controller's that only waits, for an hour. Arguments go to kubectl: -n ralph-sandbox
# It has the claim controller-state, with the reports, the transcripts and any branch whose push was refused:
#
#   alias nightly='kubectl -n ralph-sandbox exec job/console -- ralph-sandbox'
#   nightly status --all
#   nightly report RUN --output /dev/stdout >report.html
#   nightly clean
set -eu

idle='[{"op": "add", "path": "/spec/template/spec/containers/0/command", "value": ["sh", "-c", "sleep 3600"]},
       {"op": "add", "path": "/spec/template/spec/terminationGracePeriodSeconds", "value": 1}]'
kubectl "$@" delete job console --ignore-not-found --cascade=foreground
kubectl "$@" create job console --from=cronjob/nightly --dry-run=client -o json |
  kubectl patch --local -f - --type=json -p "$idle" -o json | kubectl "$@" create -f -
kubectl "$@" wait job/console --for=jsonpath='{.status.ready}'=1 --timeout=10m
