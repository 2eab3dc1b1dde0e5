# One pool serves every tenant, because its values come from the Namespace's label. A tenant that tolerates
# another tenant's taint is refused.
name: Many tenants
settings: settings.yaml
namespaces: namespaces.yaml

cases:
  - name: a tenant's Pods go to its own nodes
    object: app.yaml
    defaults: false
    expect: {allowed: true, pod: {nodeSelector: {tenant: solar}, tolerations: [{key: tenant, value: solar}]}}

  - name: its neighbour cannot tolerate them
    namespace: wind-web
    pod: {tolerations: [{key: tenant, value: solar}]}
    expect: {allowed: false, message: may tolerate only tenant=wind}

  - name: nor can a guest reach a tenant that does not exist yet
    pod: {tolerations: [{key: tenant, value: tidal}]}
    expect: {allowed: false, message: exclusive pool "tenants"}

  - name: a tenant cannot relabel itself
    oldObject: {apiVersion: v1, kind: Namespace, metadata: {name: wind-web, labels: {capsule.clastix.io/tenant: wind}}}
    object: {apiVersion: v1, kind: Namespace, metadata: {name: wind-web, labels: {capsule.clastix.io/tenant: solar}}}
    expect: {allowed: false, message: chooses its nodes in pool "tenants"}
