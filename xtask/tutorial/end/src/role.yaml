# The operator's ClusterRole. `WINDLASS_ROLE=add cargo test` adds what the tests show that it needs.
- {apiGroups: [""], resources: ["events"], verbs: ["create", "patch"]}
- {apiGroups: [""], resources: ["namespaces"], verbs: ["get", "list", "watch"]}
- {apiGroups: ["apps"], resources: ["deployments"], verbs: ["get", "list", "watch", "create", "update", "patch", "delete"]}
- {apiGroups: ["example.com"], resources: ["websites"], verbs: ["get", "list", "watch", "patch"]}
- {apiGroups: ["example.com"], resources: ["websites/finalizers"], verbs: ["update"]}
- {apiGroups: ["example.com"], resources: ["websites/status"], verbs: ["patch"]}
- {apiGroups: [""], resources: ["services"], verbs: ["get", "list", "watch", "create", "update", "patch", "delete"]}
