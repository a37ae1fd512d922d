package rules

import (
	"errors"
	"fmt"
	"reflect"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	policyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/policy/v1"
	"github.com/sallyport-mcp/sallyport/pkg/printable"
	"github.com/sallyport-mcp/sallyport/services/internal/values"
)

const (
	conversationVariable = "conversation"
	marksVariable        = "conversation.marks"
	// maxAsked bounds the values that are looked up for one call. Any further one is unknown.
	maxAsked = 1000
)

var conversationType = cel.OpaqueType("Conversation")

// conversationOptions declares what a predicate can ask of the call's conversation.
func conversationOptions() []cel.EnvOption {
	texts := cel.ListType(cel.StringType)
	knows := func(asked, value ref.Val) ref.Val { return asked.(*Conversation).knows(value) }
	addresses := func(value ref.Val) ref.Val {
		return types.NewStringList(types.DefaultTypeAdapter, addressesIn(value, nil))
	}
	return []cel.EnvOption{
		cel.Variable(conversationVariable, conversationType),
		cel.Variable(marksVariable, texts),
		cel.Function("knows",
			cel.MemberOverload("conversation_knows", []*cel.Type{conversationType, cel.DynType}, cel.BoolType, cel.BinaryBinding(knows))),
		cel.Function("addresses", cel.MemberOverload("value_addresses", []*cel.Type{cel.DynType}, texts, cel.UnaryBinding(addresses))),
	}
}

// addressesIn appends those in a text, or in every key and text of a list or a map.
func addressesIn(value ref.Val, found []string) []string {
	switch value := value.(type) {
	case types.String:
		return append(found, values.Addresses(string(value))...)
	case *types.Optional:
		if value.HasValue() {
			return addressesIn(value.GetValue(), found)
		}
	case traits.Iterable:
		members, isMap := value.(traits.Mapper)
		for each := value.Iterator(); each.HasNext() == types.True; {
			next := each.Next()
			found = addressesIn(next, found)
			if isMap {
				found = addressesIn(members.Get(next), found)
			}
		}
	}
	return found
}

// Conversation answers one call's predicates from what the gateway has said, and notes the values that they ask about.
type Conversation struct {
	Facts *policyv1.ConversationFacts
	Asked []*policyv1.AskedValue

	byValue map[string]*policyv1.AskedValue
	// inShadow is set while shadow rules are tried.
	inShadow bool
}

func (c *Conversation) asked() []*policyv1.AskedValue {
	if c == nil {
		return nil
	}
	return c.Asked
}

// knows asks about every item of a list, so that an approver is told of each that is unknown. Null names nobody.
func (c *Conversation) knows(value ref.Val) ref.Val {
	switch value := value.(type) {
	case types.Null:
		return types.True
	case *types.Optional:
		if !value.HasValue() {
			return types.True
		}
		return c.knows(value.GetValue())
	case types.String, types.Int, types.Uint, types.Double:
		return types.Bool(c.knowsText(fmt.Sprint(value.Value())))
	case traits.Lister:
		all := types.True
		for each := value.Iterator(); each.HasNext() == types.True; {
			known, ok := c.knows(each.Next()).(types.Bool)
			if !ok {
				return types.NoSuchOverloadErr()
			}
			all = all && known
		}
		return all
	}
	return types.NoSuchOverloadErr()
}

func (c *Conversation) knowsText(written string) bool {
	normal := values.Normal(written)
	if c.byValue[normal] == nil {
		if len(c.Asked) >= maxAsked {
			return false
		}
		if c.byValue == nil {
			c.byValue = map[string]*policyv1.AskedValue{}
		}
		c.byValue[normal] = &policyv1.AskedValue{Value: normal, Written: printable.Short(written, 200), Shadow: c.inShadow}
		c.Asked = append(c.Asked, c.byValue[normal])
	}
	known, answered := c.Facts.GetKnown()[normal]
	return normal != "" && (known || !answered && c.Facts.GetAssumeKnown())
}

// ConvertToNative implements ref.Val.
func (*Conversation) ConvertToNative(reflect.Type) (any, error) {
	return nil, errors.New("a conversation is not a value")
}

// ConvertToType implements ref.Val.
func (*Conversation) ConvertToType(ref.Type) ref.Val { return types.NoSuchOverloadErr() }

// Equal implements ref.Val.
func (c *Conversation) Equal(other ref.Val) ref.Val { return types.Bool(other == ref.Val(c)) }

// Type implements ref.Val.
func (*Conversation) Type() ref.Type { return conversationType }

// Value implements ref.Val.
func (c *Conversation) Value() any { return c }
