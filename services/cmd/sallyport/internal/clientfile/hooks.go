package clientfile

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"
)

// HookTimeout is how long a client is told to wait for Sallyport's hook. Past that, most let the call run.
const HookTimeout = 10 * time.Minute

// hookStyle is how a client's settings hold hooks.
type hookStyle struct {
	// file is in the project.
	file string
	// The first event is the one before every tool. The others tell a conversation of the person's words, and of fetched pages.
	events []hookEvent
}

// hookEvent is one moment at which a hook runs.
type hookEvent struct {
	// name is the key under "hooks", and matcher chooses among tools.
	name, matcher string
	// extra holds the keys of a handler beside its type and its command.
	extra map[string]any
}

const hookStatus = "Sallyport is judging this; what waits for you is in: sallyport approval watch"

func (c *Client) hookStyle() *hookStyle {
	seconds, minute := int(HookTimeout.Seconds()), map[string]any{"timeout": 60}
	named := map[string]any{"name": "sallyport"}
	return map[*Client]*hookStyle{
		claudeCode: {".claude/settings.local.json", []hookEvent{
			{"PreToolUse", "*", map[string]any{"timeout": seconds, "onFailure": "block", "statusMessage": hookStatus}},
			{"UserPromptSubmit", "", minute}, {"PostToolUse", "WebFetch", minute},
		}},
		codex: {".codex/hooks.json", []hookEvent{
			{"PreToolUse", "*", map[string]any{"timeout": seconds, "statusMessage": hookStatus}}, {"UserPromptSubmit", "", minute},
		}},
		gemini: {".gemini/settings.json", []hookEvent{
			{"BeforeTool", "*", map[string]any{"timeout": HookTimeout.Milliseconds(), "name": "sallyport"}},
			{"BeforeAgent", "", named}, {"AfterTool", "web_fetch", named},
		}},
	}[c]
}

func (e hookEvent) handler(command string) map[string]any {
	handler := map[string]any{"type": "command", "command": command}
	maps.Copy(handler, e.extra)
	return handler
}

// group holds one handler.
func (e hookEvent) group(handler map[string]any) map[string]any {
	group := map[string]any{"hooks": []any{handler}}
	if e.matcher != "" {
		group["matcher"] = e.matcher
	}
	return group
}

// WithHooks lists the clients in which a hook can be installed.
func WithHooks() []*Client { return []*Client{claudeCode, codex, gemini} }

// HookFile is the settings file of a project that holds one client's hooks.
type HookFile struct {
	*File
	owner *Client
	style *hookStyle
}

// OpenHooks reads that file, which need not exist yet. The client is one of WithHooks.
func OpenHooks(client *Client, project string) (*HookFile, error) {
	style := client.hookStyle()
	// Codex's other files are TOML, and this one is JSON like the rest.
	file, err := OpenOrBlank(filepath.Join(project, filepath.FromSlash(style.file)), claudeCode)
	if err != nil {
		return nil, err
	}
	_, hasEvents := file.at("hooks").(map[string]any)
	for _, event := range style.events {
		_, hasGroups := file.at("hooks", event.name).([]any)
		if file.at("hooks") != nil && !hasEvents || file.at("hooks", event.name) != nil && !hasGroups {
			return nil, fmt.Errorf("%s: hooks must hold a list under %s", file.Path, event.name)
		}
	}
	return &HookFile{file, client, style}, nil
}

var ownCommand = regexp.MustCompile(` hook (claude-code|codex|gemini) --project `)

// own returns the place of Sallyport's group among an event's, and its command. The place is -1 if there is none.
func (h *HookFile) own(event hookEvent) (place int, command string) {
	groups, _ := h.at("hooks", event.name).([]any)
	for place, group := range groups {
		keys, _ := group.(map[string]any)
		if handlers, _ := keys["hooks"].([]any); len(handlers) == 1 {
			handler, _ := handlers[0].(map[string]any)
			if command, _ := handler["command"].(string); ownCommand.MatchString(command) {
				return place, command
			}
		}
	}
	return -1, ""
}

// Gates reports whether the file has Sallyport's hook before every tool.
func (h *HookFile) Gates() bool {
	place, _ := h.own(h.style.events[0])
	return place >= 0
}

// SwitchedOff reports whether the file tells its client to run no hook.
func (h *HookFile) SwitchedOff() bool {
	return h.at("disableAllHooks") == true || h.at("hooksConfig", "enabled") == false
}

// lineFor ends the command of one of a style's events. If the program is gone, a tool must be refused, and a prompt must not.
func lineFor(event int, command string) string {
	if event == 0 {
		return command + " --wait 9m || exit 2"
	}
	return command + " || true"
}

// HookSettings returns the text that gives a client Sallyport's hooks in every directory, for its user's or its managed settings.
func HookSettings(client *Client, command string) (string, error) {
	style := client.hookStyle()
	if style == nil {
		return "", fmt.Errorf("%s takes no hook of Sallyport's; those that do are claude-code, codex and gemini", client.Title)
	}
	events := map[string]any{}
	for i, event := range style.events {
		events[event.name] = []any{event.group(event.handler(lineFor(i, command)))}
	}
	settings := map[string]any{"hooks": events}
	if client != codex {
		return string(plainJSON(settings, "  ")), nil
	}
	text, err := toml.Marshal(settings)
	return string(text), err
}

// Install adds Sallyport's hooks after the others, or replaces them where they are. It takes the command without its ending.
func (h *HookFile) Install(command string) error {
	wasEmpty := h.IsEmpty()
	for i, event := range h.style.events {
		if err := h.install(event, lineFor(i, command)); err != nil {
			return err
		}
	}
	if wasEmpty {
		h.text = plainJSON(h.document, "  ")
	}
	return nil
}

func (h *HookFile) install(event hookEvent, command string) error {
	place, installed := h.own(event)
	group, list := event.group(event.handler(command)), "/hooks/"+event.name
	switch {
	case installed == command:
		return nil
	case place >= 0:
		return h.patch("replace", fmt.Sprint(list, "/", place), group)
	case h.at("hooks", event.name) != nil:
		return h.patch("add", list+"/-", group)
	case h.at("hooks") != nil:
		return h.patch("add", list, []any{group})
	}
	return h.patch("add", "/hooks", map[string]any{event.name: []any{group}})
}

// Uninstall takes Sallyport's hooks away, with whatever held nothing else.
func (h *HookFile) Uninstall() (err error) {
	for _, event := range slices.Backward(h.style.events) {
		place, _ := h.own(event)
		groups, _ := h.at("hooks", event.name).([]any)
		switch {
		case place < 0:
		case len(groups) > 1:
			err = h.patch("remove", fmt.Sprint("/hooks/", event.name, "/", place), nil)
		default:
			err = h.remove([]string{"hooks", event.name})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// patch makes one operation of RFC 6902, and leaves the rest of the text as it is.
func (h *HookFile) patch(operation, pointer string, value any) error {
	root, err := parseJSON(h.text)
	if err != nil {
		return fmt.Errorf("%s:%w", h.Path, err)
	}
	if err := root.Patch(plainJSON([]any{map[string]any{"op": operation, "path": pointer, "value": value}}, "")); err != nil {
		return fmt.Errorf("editing %s: %w", h.Path, err)
	}
	h.text = root.Pack()
	h.text = h.text[:len(h.text)-len("\n")] // see parseJSON
	h.document, err = jsonFormat{}.decode(h.text)
	return err
}

// plainJSON sorts keys, and escapes no more than it must. It ends with a line break.
func plainJSON(value any, indent string) []byte {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	_ = encoder.Encode(value) // it holds only text and numbers
	return []byte(text.String())
}

// ServersAround returns the MCP servers that a client may have in a project, from all of its files.
func (c *Client) ServersAround(project string) (servers []Server) {
	paths := c.userFiles()
	for _, file := range c.projectFiles {
		paths = append(paths, filepath.Join(project, filepath.FromSlash(file)))
	}
	for _, path := range paths {
		if file, err := Open(path, c); err == nil {
			found, _ := file.Servers() // a client has no servers from a file that cannot be read
			servers = append(servers, found...)
		}
	}
	return slices.DeleteFunc(servers, func(server Server) bool { return !SameFile(cmp.Or(server.Project, project), project) })
}
