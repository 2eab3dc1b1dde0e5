package podfence

import future.keywords.if

# Gatekeeper's built-in function, which opa lacks: it gives the answer that the test put in the input.
external_data(request) := input.answer if request.provider == "podfence"

pod := {
	"metadata": {
		"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "hunter2", "kubernetes.io/config.mirror": "1"},
		"managedFields": [{"manager": "hunter2"}],
	},
	"spec": {
		"nodeSelector": {"env": "prod"},
		"containers": [{"name": "app", "image": "app:1", "args": ["hunter2"], "env": [{"name": "A", "value": "hunter2"}]}],
		"initContainers": [{"name": "init", "command": ["hunter2"]}],
	},
}

given(object, answer) := {
	"parameters": {"provider": "podfence"},
	"review": {"kind": {"kind": "Pod"}, "object": object, "oldObject": object, "_unstable": {"namespace": "hunter2"}},
	"answer": answer,
}

answering(value) := {"responses": [["key", value]], "errors": [], "status_code": 200, "system_error": ""}

test_an_admitted_pod_is_no_violation if {
	count(violation) == 0 with input as given(pod, answering({"allowed": true, "message": ""}))
}

test_a_refusal_keeps_its_message if {
	violation == {{"msg": "the reason"}} with input as given(pod, answering({"allowed": false, "message": "the reason"}))
}

fails_closed(answer) if {
	found := violation with input as given(pod, answer)
	contains(found[_].msg, "gave no verdict")
}

test_it_fails_closed if {
	fails_closed({"responses": [], "errors": [], "status_code": 500, "system_error": "connection refused"})
	fails_closed({"responses": [], "errors": [["key", "broken"]], "status_code": 200, "system_error": ""})
	fails_closed(answering("yes"))
	fails_closed(null)
}

test_the_key_keeps_what_the_rules_read if {
	sent := json.unmarshal(key).request.object with input as given(pod, null)
	sent.spec.nodeSelector == {"env": "prod"}
	sent.spec.containers == [{"name": "app", "image": "app:1"}]
	sent.metadata == {"annotations": {"kubernetes.io/config.mirror": "1"}}
}

test_the_key_holds_no_secret if {
	of_pod := key with input as given(pod, null)
	of_cron_job := key with input as given({"spec": {"jobTemplate": {"spec": {"template": {"spec": pod.spec}}}}}, null)
	not contains(of_pod, "hunter2")
	not contains(of_cron_job, "hunter2")
}

test_no_key_is_used_twice if {
	first := key with input as given(pod, null) with time.now_ns as 1
	second := key with input as given(pod, null) with time.now_ns as 2
	first != second
}

test_each_warning_is_a_violation_of_the_constraint_that_asked if {
	asking := object.union(given(pod, answering({"allowed": true, "warnings": ["a", "b"]})), {"parameters": {"ask": "warnings"}})
	violation == {{"msg": "a"}, {"msg": "b"}} with input as asking
	json.unmarshal(key).ask == "warnings" with input as asking
	json.unmarshal(key).ask == "verdict" with input as given(pod, null)
}
