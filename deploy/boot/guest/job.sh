#!/bin/sh
# The main job. Its arguments are a command that prints the admin's token.
set -eu
. ./lib.sh
be_admin "$@"

sallyport apply -f bank.yaml
token=$(sallyport token create --agent teller)
payee=payee-$(date +%s)
to="{\"to\": \"$payee\"}"

expect "an allowed call runs in a sandbox" '"0 payments in /home/sandbox"' "$(call bank__count "$to")"
expect "a denied call is refused" '"outcome":"denied"' "$(call bank__pay '{"to": "thief"}')"
expect "the denied call did not run" '"0 payments' "$(call bank__count '{"to": "thief"}')"

held=$(call bank__pay "$to")
expect "a call is held" '"outcome":"pending"' "$held"
expect "the held call has not run" '"0 payments' "$(call bank__count "$to")"
ref=$(printf %s "$held" | jq -r '.result._meta["sallyport/decision"].approval_ref')
sallyport approval approve "$ref"
expect "the approved call runs" "paid $payee" "$(call sallyport__resume "{\"approval_ref\": \"$ref\"}")"
expect "resuming again gives the same result" "paid $payee" "$(call sallyport__resume "{\"approval_ref\": \"$ref\"}")"
expect "the approved call ran once" '"1 payments' "$(call bank__count "$to")"

sallyport audit verify
