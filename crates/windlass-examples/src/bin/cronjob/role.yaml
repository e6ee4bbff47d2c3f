# The program's ClusterRole. `WINDLASS_ROLE=add cargo xtask e2e tour` adds what its tour needs.
- {apiGroups: [""], resources: ["events"], verbs: ["create", "patch"]}
- {apiGroups: [""], resources: ["namespaces"], verbs: ["get", "list", "watch"]}
- {apiGroups: [""], resources: ["pods"], verbs: ["list"]}
- {apiGroups: ["batch"], resources: ["jobs"], verbs: ["get", "list", "watch", "create", "update", "patch", "delete"]}
- {apiGroups: ["example.com"], resources: ["cronjobs"], verbs: ["get", "list", "watch", "patch"]}
- {apiGroups: ["example.com"], resources: ["cronjobs/finalizers"], verbs: ["update"]}
- {apiGroups: ["example.com"], resources: ["cronjobs/status"], verbs: ["patch"]}
