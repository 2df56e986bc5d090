apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: controller-state # journals, reports, clones and the dependency cache
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly
spec:
  schedule: "0 1 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      activeDeadlineSeconds: 82800 # 23 hours, so that a pod that cannot start blocks no later night
      backoffLimit: 3 # a batch in which a job failed, for any cause, is continued this many more times
      podReplacementPolicy: Failed # never two controllers at once
      podFailurePolicy:
        rules:
          - action: Ignore
            onPodConditions: [{type: DisruptionTarget}]
          - action: FailJob # bad settings, a limit, or a job that is stuck: another try would end the same way
            onExitCodes: {operator: In, values: [2, 3, 4]}
      template:
        metadata:
          labels: {ralph-sandbox.network: open}
        spec:
          serviceAccountName: controller
          restartPolicy: Never
          terminationGracePeriodSeconds: 120 # to bring the last files to the branches
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            runAsGroup: 1000
            fsGroup: 1000
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: controller
              image: ralph-sandbox-controller
              # Each night is a round of its own. A pod that replaces a killed one continues its round.
              # --quiet keeps the repos' contents out of the node's log. That still gets run ids, outcomes,
              # costs, branches and the first sentence of a failure's cause, which may name a file.
              args: [batch, /config/ralph-sandbox/jobs.toml, "--round=$(JOB_NAME)", --quiet]
              envFrom:
                - secretRef: {name: model} # ANTHROPIC_API_KEY, or a cloud's variables
              env:
                - name: JOB_NAME
                  valueFrom:
                    fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/job-name']"}
                - {name: XDG_CONFIG_HOME, value: /config}
                - {name: RALPH_STATE_DIR, value: /state/store}
                - {name: GIT_CONFIG_COUNT, value: "1"}
                - {name: GIT_CONFIG_KEY_0, value: credential.helper}
                - name: GIT_CONFIG_VALUE_0 # only `get`, since the file is read-only
                  value: '!f() { [ "$1" != get ] || git credential-store --file=/git/credentials get; }; f'
              resources:
                requests: {cpu: 100m, memory: 512Mi}
                limits: {memory: 4Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: state, mountPath: /state}
                - {name: config, mountPath: /config/ralph-sandbox}
                - {name: git, mountPath: /git}
                - {name: scratch, mountPath: /tmp, subPath: tmp}
                - {name: scratch, mountPath: /home/agent, subPath: home}
          volumes:
            - {name: state, persistentVolumeClaim: {claimName: controller-state}}
            - {name: config, configMap: {name: nightly}}
            - {name: git, secret: {secretName: git, optional: true}} # credentials: https://USER:TOKEN@HOST
            - {name: scratch, emptyDir: {}}
