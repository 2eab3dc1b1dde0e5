name: PodNodeSelector
settings:
  plugins: [PodNodeSelector]
  podNodeSelector:
    clusterDefaultNodeSelector: env=dev
    whitelists:
      limited: {env: prod, disk: ssd}
      unlimited: ""
namespaces:
  shop:
    annotations: &prod {scheduler.alpha.kubernetes.io/node-selector: env=prod}
  limited: {annotations: *prod}
  unlimited: {annotations: *prod}
  untidy:
    annotations: {scheduler.alpha.kubernetes.io/node-selector: " env = test , disk=, env=prod"}
  anywhere:
    annotations: {scheduler.alpha.kubernetes.io/node-selector: ""}
  broken:
    annotations: {scheduler.alpha.kubernetes.io/node-selector: "env in (prod)"}
namespace: shop

cases:
  - name: the annotation is merged into the Pod's selector
    pod: {nodeSelector: {disk: ssd}}
    expect: {allowed: true, pod: {nodeSelector: {disk: ssd, env: prod}}}

  - name: a Pod that already selects it is left alone
    pod: {nodeSelector: {env: prod}}
    expect: {allowed: true, unchanged: true}

  - name: another value for the same key is refused, with both values and the rule's origin
    pod: {nodeSelector: {env: dev}}
    expect:
      allowed: false
      code: 403
      message:
        - pod node label selector conflicts with its namespace node label selector
        - the Pod has env=dev
        - annotation scheduler.alpha.kubernetes.io/node-selector of Namespace "shop" requires env=prod

  - name: pairs are trimmed, a value may be empty, and the last duplicate wins
    namespace: untidy
    pod: {}
    expect: {allowed: true, pod: {nodeSelector: {env: prod, disk: ""}}}

  - name: without an annotation the cluster default applies
    namespace: default
    pod: {}
    expect: {allowed: true, pod: {nodeSelector: {env: dev}}}

  - name: a conflict with the cluster default names the setting
    namespace: default
    pod: {nodeSelector: {env: prod}}
    expect: {allowed: false, message: setting podNodeSelector.clusterDefaultNodeSelector requires env=dev}

  - name: an empty annotation replaces the cluster default
    namespace: anywhere
    pod: {}
    expect: {allowed: true, unchanged: true}

  - name: a whitelist admits its labels
    namespace: limited
    pod: {nodeSelector: {disk: ssd}}
    expect: {allowed: true, pod: {nodeSelector: {disk: ssd, env: prod}}}

  - name: a whitelist refuses every other label, not just the first
    namespace: limited
    pod: {nodeSelector: {disk: hdd, gpu: "true"}}
    expect:
      allowed: false
      message:
        - pod node label selector labels conflict with its namespace whitelist
        - disk=hdd is not in setting podNodeSelector.whitelists.limited, which allows disk=ssd
        - gpu=true is not in

  - name: an empty whitelist allows everything
    namespace: unlimited
    pod: {nodeSelector: {gpu: "true"}}
    expect: {allowed: true}

  - name: a malformed annotation refuses the Pod and says how to mend it
    namespace: broken
    pod: {}
    expect:
      allowed: false
      code: 403
      message: [node-selector of Namespace "broken" is malformed, write it as comma-separated key=value pairs]

  - name: a failed lookup is never read as no annotations
    namespace: unknown
    pod: {}
    expect: {allowed: false, code: 500, message: cannot look up Namespace "unknown"}

  - name: switched off, it needs no Namespace
    settings: {plugins: []}
    namespace: unknown
    pod: {}
    expect: {allowed: true, unchanged: true}
