# Nothing is needed: the Namespace's annotations say it all.
compatibility: safe
