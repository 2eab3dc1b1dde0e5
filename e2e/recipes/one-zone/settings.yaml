pools:
  - name: databases
    namespaces: ["*-db"]
    zones: [eu-central-1c]
