# A namespace for runs: `kubectl apply -k deploy/base`. See docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ralph-sandbox
resources: [namespace.yaml, role.yaml, policy.yaml, quota.yaml]
