"""The `Engine` protocol over the Kubernetes API.

    controller --exec--> hub pod --the streams, over a socket on the claim--> gateway, keeper and sandbox pods

Each run or lane has one claim and one hub pod, which also serves the canary (docker/pod/canary.py).
Short-lived pods look up the images (`pull`), ask an image about itself (`query`) and try the canary.

A pod gets its streams from an `exec` in the hub. A node would log all that is attached, and a command that
is `exec`ed in the pod itself would not be process 1. So a node's log holds at most an error of our own
start-up script, and a pod's spec holds no key and no prompt.

An eviction, a dropped stream or a restarted API server is a fault: new pods find the files on the claim.
After a lost node, `resume` works once the old pods are gone, if the claim can move to another node.
"""
