package rules

import (
	"cmp"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/interpreter"

	"github.com/sallyport-mcp/sallyport/services/internal/credentials"
)

// variables is what one run of a predicate sees. Each is worked out once, and only if the predicate reads it.
type variables struct {
	input  Input
	values *exact
	read   map[string]any
}

// ResolveName implements interpreter.Activation.
func (v *variables) ResolveName(name string) (any, bool) {
	if v.read[name] == nil {
		if v.read == nil {
			v.read = map[string]any{}
		}
		v.read[name] = v.workOut(name)
	}
	return v.read[name], v.read[name] != nil
}

// Parent implements interpreter.Activation.
func (*variables) Parent() interpreter.Activation { return nil }

// workOut returns nil for a name that is no variable's.
func (v *variables) workOut(name string) any {
	switch name {
	case "args":
		return v.values.NativeToValue(v.input.Arguments)
	case "annotations":
		return v.values.NativeToValue(annotations(v.input.Tool))
	case "paths":
		return pathsOf(v.input)
	case "shell":
		return shellOf(v.input)
	case "credential":
		return credentials.In(v.input.Arguments)
	case conversationVariable:
		return cmp.Or(v.input.Conversation, &Conversation{})
	case marksVariable:
		return types.NewStringList(types.DefaultTypeAdapter, cmp.Or(v.input.Conversation, &Conversation{}).Facts.GetMarks())
	case "server":
		return v.input.Tool.Server
	case "tool":
		return v.input.Tool.Name
	case "agent":
		return v.input.Agent
	case personName:
		return v.input.Person
	case personGroups:
		return types.NewStringList(types.DefaultTypeAdapter, v.input.Groups)
	case "run":
		return v.input.Run
	case "task":
		return v.input.Task
	case "now":
		return v.input.Now
	}
	return nil
}
