package proxy

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"

	"connectrpc.com/connect/v2"

	commonv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/common/v1"
	proxyv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/proxy/v1"
	registryv1 "github.com/sallyport-mcp/sallyport/gen/go/sallyport/registry/v1"
	"github.com/sallyport-mcp/sallyport/pkg/rawjson"
	"github.com/sallyport-mcp/sallyport/pkg/serverdef"
	"github.com/sallyport-mcp/sallyport/pkg/toolschema"
	"github.com/sallyport-mcp/sallyport/pkg/upstream"
)

// maxPrinted bounds what a test run keeps of a script's prints, in bytes.
const maxPrinted = 256 << 10

// TestScript builds the definition itself, from nothing but the script.
func (s *Service) TestScript(ctx context.Context, req *proxyv1.TestScriptRequest) (*proxyv1.TestScriptResponse, error) {
	if req.Script.GetSource() == "" {
		return nil, connect.NewError(connect.CodeInvalidArgument, "the script is empty")
	}
	definition := &registryv1.Server{Script: req.Script}
	d := &dialer{service: s, tenant: req.Tenant, target: &proxyv1.Target{Definition: definition}}
	catalog, err := d.inspect(ctx)
	if err != nil || req.Tool == "" {
		return &proxyv1.TestScriptResponse{Catalog: catalog}, err
	}
	if err := checkArguments(catalog, req.Tool, req.Arguments); err != nil {
		return nil, connect.Errorf(connect.CodeInvalidArgument, "a call with these arguments would be refused: %s", err)
	}
	link := &upstream.Link{Definition: definition, Version: catalog.ProtocolVersion, Limits: s.config.Limits, Dial: d.dial, Drifted: func(*registryv1.Catalog) {}}
	link.ToolsDigest, _ = serverdef.ToolsDigest(catalog.Tools) // the link refuses tools that have none
	var prints printer
	reply, err := link.Do(ctx, upstream.Call{
		Tool: &registryv1.Tool{Name: req.Tool}, Arguments: req.Arguments, Client: &commonv1.Client{LogLevel: "debug"}, Caller: &prints,
	})
	link.Close()
	if err != nil {
		return nil, connect.NewError(connect.CodeFailedPrecondition, d.startFailure(err, d.remarks()))
	}
	prints.mu.Lock()
	defer prints.mu.Unlock()
	return &proxyv1.TestScriptResponse{Catalog: catalog, Reply: reply, Log: append(prints.lines, d.remarks()...)}, nil
}

// checkArguments holds a test run to the schema that a real call must fit. An unknown tool is the script's to refuse.
func checkArguments(catalog *registryv1.Catalog, name string, arguments []byte) error {
	if err := rawjson.CheckArguments(arguments); err != nil {
		return err
	}
	for _, definition := range catalog.Tools {
		if tool, _ := rawjson.ParseObject(definition); tool.String("name") != name {
			continue
		}
		schema, err := toolschema.Compile(definition, toolschema.Input)
		if err != nil {
			return err
		}
		value, err := rawjson.Read(arguments)
		if err != nil {
			return err
		}
		return schema.Check(value)
	}
	return nil
}

// printer keeps a test run's log.
type printer struct {
	mu    sync.Mutex
	lines []string
	size  int
}

func (p *printer) Notice(notice *commonv1.Message) {
	params, _ := rawjson.ParseObject(notice.Params) // what is not a log message has no data
	line := strings.ToValidUTF8(cmp.Or(params.String("data"), string(params["data"])), "\uFFFD")
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.size > maxPrinted {
		return
	}
	p.size += len(line) + 1
	if p.size > maxPrinted {
		line = "(the rest is over the limit of 256 KiB for a test run's prints)"
	}
	p.lines = append(p.lines, line)
}

func (*printer) Ask(context.Context, map[string]*commonv1.Message) (map[string]*commonv1.Reply, error) {
	return nil, errors.New("a test run asks no questions")
}
