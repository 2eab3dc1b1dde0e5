package podfence

import future.keywords.contains
import future.keywords.if
import future.keywords.in

# Gatekeeper logs and caches keys, so whatever may hold a secret stays out of them.
private(path) if {
	path[count(path) - 3] in {"containers", "initContainers", "ephemeralContainers"}
	not path[count(path) - 1] in CONTAINER_FIELDS
}

private(path) if {
	path[count(path) - 2] == "annotations"
	not regex.match(`^(scheduler\.alpha\.kubernetes\.io/|kubernetes\.io/config\.mirror$)`, path[count(path) - 1])
}

fields := {"kind", "operation", "subResource", "namespace", "userInfo", "object", "oldObject"}

noise := {"userInfo/extra", "object/status", "oldObject/status", "object/metadata/managedFields", "oldObject/metadata/managedFields"}

review := json.remove(object.filter(input.review, fields), noise)

private_paths := [[sprintf("%v", [step]) | some step in path] | walk(review, [path, _]); private(path)]

default ask := "verdict"

ask := input.parameters.ask

# The time makes each key new: a cached verdict would outlive a change to the Namespace.
key := json.marshal({"request": json.remove(review, private_paths), "ask": ask, "at": time.now_ns()})

response := external_data({"provider": input.parameters.provider, "keys": [key]})

verdict := response.responses[0][1]

violation contains {"msg": verdict.message} if verdict.allowed == false

violation contains {"msg": warning} if some warning in verdict.warnings

violation contains {"msg": "podfence gave no verdict, so the request is refused; check that its provider is running"} if not answered

answered if is_boolean(verdict.allowed)
