# Policies only add up, and no rule here selects a sandbox. So a sandbox can send and receive nothing.
# A further policy that allows DNS, or anything else, for all pods would open that for sandboxes too.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-all
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
# The gateway applies a run's own rules, which refuse private addresses such as other pods and services.
# The controller needs the cluster's API and your forge.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gateway-and-controller
spec:
  podSelector:
    matchLabels: {ralph-sandbox.network: open}
  policyTypes: [Egress]
  egress: [{}]
---
# The canary must admit sandboxes too, or its silence would say nothing about their way out.
# The witness is the server that `selftest` calls.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: canary-and-witness
spec:
  podSelector:
    matchExpressions:
      - {key: ralph-sandbox.role, operator: In, values: [hub, witness]}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - {key: ralph-sandbox.run, operator: Exists}
