apiVersion: v1
kind: Namespace
metadata:
  name: ralph-sandbox
  labels:
    # network = "interface" needs `privileged` here, for one init container with NET_ADMIN.
    # All other containers still meet `restricted`.
    pod-security.kubernetes.io/enforce: restricted
