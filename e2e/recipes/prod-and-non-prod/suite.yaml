# Production Pods run on production nodes, and all others elsewhere. A staging Pod that asks for production
# nodes is refused.
name: Prod and non-prod
settings: settings.yaml
namespaces: namespaces.yaml

cases:
  - name: production runs on production nodes
    object: app.yaml
    expect: {allowed: true, pod: {nodeSelector: {env: prod}}}

  - name: everything else runs on the rest
    namespace: shop-staging
    pod: {}
    expect: {allowed: true, pod: {nodeSelector: {env: non-prod}}}

  - name: a tenant cannot promote its Namespace
    oldObject: {apiVersion: v1, kind: Namespace, metadata: {name: shop-staging}}
    object: {apiVersion: v1, kind: Namespace, metadata: {name: shop-staging, labels: {env: prod}}}
    expect: {allowed: false, message: into pool "prod"}
