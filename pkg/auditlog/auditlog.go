// Package auditlog writes rows of the audit log through the SQL function audit.append,
// so that a service can commit a change and its record together.
package auditlog

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"

	"connectrpc.com/connect/v2"
	jsonv2 "github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"google.golang.org/protobuf/proto"

	auditv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/audit/v1"
	"github.com/sallyport-mcp/sallyport/pkg/ids"
	"github.com/sallyport-mcp/sallyport/pkg/postgres"
	"github.com/sallyport-mcp/sallyport/pkg/printable"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/pkg/rpc"
	"github.com/sallyport-mcp/sallyport/pkg/telemetry"
	"github.com/sallyport-mcp/sallyport/pkg/terms"
)

// Bounds on text, in bytes. A field that is not named has maxText.
const maxText = 2000

var textLimits = map[string]int{"Server": 256, "Tool": 256, "ApprovalRef": 256, "Detail": 64 << 10}

type textField struct{ index, limit int }

// textFields holds each field of a record that is text, or a list of text.
var textFields = func() (found []textField) {
	for field := range reflect.TypeFor[auditv1.Record]().Fields() {
		if field.Type == reflect.TypeFor[string]() || field.Type == reflect.TypeFor[[]string]() {
			found = append(found, textField{field.Index[0], cmp.Or(textLimits[field.Name], maxText)})
		}
	}
	return found
}()

// Stamp fills in a record's id, tenant, caller and trace, and returns it.
func Stamp(ctx context.Context, record *auditv1.Record) *auditv1.Record {
	caller := rpc.Caller(ctx)
	if record.Id == "" {
		record.Id = ids.Ordered()
	}
	record.Tenant, record.Caller, record.Person = caller.GetTenant(), rpc.Label(ctx), caller.GetPerson()
	record.TokenId, record.TokenIssuer = caller.GetTokenId(), caller.GetTokenIssuer()
	record.Run = cmp.Or(record.Run, caller.GetRun())
	record.TraceId = cmp.Or(record.TraceId, telemetry.TraceID(ctx))
	return record
}

// Encode prepares a record, and returns it as JSON.
func Encode(ctx context.Context, record *auditv1.Record) []byte { return JSON(Prepare(ctx, record)) }

// Prepare stamps a record, and cleans and bounds all of its text, so that the database takes it whatever came from outside.
func Prepare(ctx context.Context, record *auditv1.Record) *auditv1.Record {
	// A row is one line, and people write reasons of several.
	if strings.ContainsAny(record.Reason, "\n\t") {
		record.Reason = printable.Flat(record.Reason)
	}
	fields := reflect.ValueOf(Stamp(ctx, record)).Elem()
	for _, text := range textFields {
		switch field := fields.Field(text.index); {
		case field.Len() == 0:
		case field.Kind() == reflect.String:
			field.SetString(printable.Short(field.String(), text.limit))
		default:
			field.Set(reflect.ValueOf(cleaned(field.Interface().([]string), text.limit)))
		}
	}
	return record
}

// JSON returns a prepared record as the log holds it.
func JSON(record *auditv1.Record) []byte {
	if record.GetAt() != nil {
		return postgres.JSON(record)
	}
	// Every other field is text, bytes, a flag or a list of text, which this writes as protojson does, in a fraction of the time.
	encoded, _ := jsonv2.Marshal(record) // its text is valid UTF-8 by now
	return encoded
}

// cleaned leaves the list that it is given as it is, because others may be reading that.
func cleaned(list []string, limit int) []string {
	if !slices.ContainsFunc(list, func(item string) bool { return printable.Short(item, limit) != item }) {
		return list
	}
	clean := make([]string, len(list))
	for i, item := range list {
		clean[i] = printable.Short(item, limit)
	}
	return clean
}

// Executor is a transaction or a pool.
type Executor interface {
	Exec(ctx context.Context, sql string, arguments ...any) (pgconn.CommandTag, error)
}

// Append adds records to a transaction. They are durable when it commits, and gone if it does not.
func Append(ctx context.Context, tx pgx.Tx, records ...*auditv1.Record) error {
	encoded := make([][]byte, len(records))
	for i, record := range records {
		encoded[i] = Encode(ctx, record)
	}
	return Write(ctx, tx, encoded)
}

// Write adds encoded records in one statement.
func Write(ctx context.Context, db Executor, encoded [][]byte) error {
	if len(encoded) == 0 {
		return nil
	}
	_, err := db.Exec(ctx, "SELECT audit.append($1::jsonb[])", encoded)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == pausedState {
		return ErrPaused
	}
	return err
}

// pausedState is the SQLSTATE with which audit.append refuses an allowed call.
const pausedState = "SP001"

// ErrPaused is the error for the row of a call that was judged before a pause, and comes after it. Its transaction cannot commit.
var ErrPaused = connect.NewError(connect.CodeAborted, "its calls have just been paused, until an admin lifts that")

// Change returns the record of a configuration change. The new form is nil for a removal or a secret.
func Change(kind, name, action string, form proto.Message) *auditv1.Record {
	record := &auditv1.Record{Kind: terms.KindConfig, Event: action, Subject: kind + ":" + name, Detail: Detail(form)}
	if kind == "server" {
		record.Server = name
	}
	return record
}

// Detail returns a message as a record holds it. Nil gives nothing.
func Detail(form proto.Message) string {
	if form == nil {
		return ""
	}
	return string(rawjson.Compact(postgres.JSON(form)))
}
