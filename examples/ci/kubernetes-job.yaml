# One pod for each task, all at once, under the `restricted` Pod Security Standard.
# It needs an image built from sbx's Containerfile, a volume `checkout` that holds the project with
# its dependencies and belongs to uid 1000, and:
#   kubectl create configmap sbx-policy --from-file=sbx.yaml
apiVersion: batch/v1
kind: Job
metadata:
  name: sbx-tasks
spec:
  completionMode: Indexed
  completions: 2 # the number of tasks below
  parallelism: 2
  backoffLimitPerIndex: 0 # a failed task is not repeated, and does not stop the others
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: task
          image: example.com/sbx:1 # replace with yours
          # The shell only picks this pod's task from its arguments, and then becomes sbx.
          command:
            - sh
            - -c
            - shift "$JOB_COMPLETION_INDEX" && exec sbx run --task "$1" --evidence-dir "evidence/$1"
            - sh
          args: [verification, code-change]
          workingDir: /workspace
          env:
            - {name: SBX_POLICY, value: /policy/sbx.yaml}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: checkout, mountPath: /workspace}
            - {name: policy, mountPath: /policy, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: checkout, persistentVolumeClaim: {claimName: checkout}}
        - {name: policy, configMap: {name: sbx-policy}}
        - {name: tmp, emptyDir: {}}
