//go:build upgrade

package upgrade_test

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sallyport-mcp/sallyport/e2e/internal/harness"
	"github.com/sallyport-mcp/sallyport/pkg/child"
)

// upgradeOrder is the manual's.
var upgradeOrder = []string{"audit", "identity", "registry", "workflow", "ca", "policy", "mock", "proxy", "gateway"}

// replica is a `sallyport serve` that keeps its addresses from one start to the next.
type replica struct {
	service, host string
	// port is the first of three: for its clients, for its monitor, and for a gateway's replicas.
	port      int
	args, env []string
	stop      func()
}

func (r *replica) address(offset int) string { return fmt.Sprintf("%s:%d", r.host, r.port+offset) }

// newReplica takes its flags and its environment from a process of up's, and other ports of that one's loopback address.
func newReplica(t *testing.T, d *harness.Deployment, service string, port int) *replica {
	t.Helper()
	model := d.Child(service)
	host, _, err := net.SplitHostPort(model.Flag("listen"))
	require.NoError(t, err)
	r := &replica{service: service, host: host, port: port, env: strings.Split(strings.Trim(model.Read("environ"), "\x00"), "\x00")}
	r.args = slices.DeleteFunc(strings.Split(strings.Trim(model.Read("cmdline"), "\x00"), "\x00")[1:], func(arg string) bool {
		flag, _, _ := strings.Cut(arg, "=")
		return slices.Contains([]string{"--peer", "--listen", "--monitor", "--replica-listen"}, flag)
	})
	r.args = append(r.args, "--listen="+r.address(0), "--monitor="+r.address(1))
	if service == "gateway" {
		r.args = append(r.args, "--replica-listen="+r.address(2))
	}
	t.Cleanup(func() { r.stop() })
	r.stop = func() {}
	return r
}

func (r *replica) start(t *testing.T, binary string) {
	t.Helper()
	cmd := exec.Command(binary, r.args...)
	cmd.Env, cmd.Stderr = r.env, t.Output()
	exited, err := child.Start(cmd, syscall.SIGKILL)
	require.NoError(t, err)
	r.stop = sync.OnceFunc(func() {
		assert.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
		assert.NoError(t, <-exited, "%s did not stop cleanly", r.service)
	})
	monitor := &harness.Deployment{URL: "http://" + r.address(1)}
	harness.Until(t, r.service+" is ready", monitor.Ready)
}

// balancer sends nothing new to a gateway that is taken out, and waits for what that has in flight.
type balancer struct {
	sync.RWMutex
	gateways []*replica
	out      *replica
}

func (b *balancer) takeOut(gateway *replica) {
	b.Lock()
	defer b.Unlock()
	b.out = gateway
}

func (b *balancer) call(client *harness.Client, turn int, tool string) harness.Reply {
	b.RLock()
	defer b.RUnlock()
	if b.gateways[turn%2] == b.out {
		turn++
	}
	return client.Via("http://"+b.gateways[turn%2].address(0)).Call(tool, `{}`)
}

// The second round replaces today's binary with itself, as the next release will.
func TestARollingUpgradeUnderLoadFailsNoCall(t *testing.T) {
	t.Parallel()
	d := startReleased(t, "--split", "--max-refusals=100000")
	d.Unbalance()
	b := newBank(d.Tenant(t), threeWays)
	var fleet []*replica
	var peers []string
	for _, service := range upgradeOrder {
		for _, port := range []int{7440, 7450} {
			r := newReplica(t, d, service, port)
			if service == "gateway" {
				r.args = append(r.args, peers...)
			} else {
				peers = append(peers, "--peer="+service+"="+r.address(0))
			}
			r.start(t, released(t))
			fleet = append(fleet, r)
		}
	}
	front := &balancer{gateways: fleet[len(fleet)-2:]}

	var made, ran atomic.Int64
	var load sync.WaitGroup
	ctx, cancel := context.WithCancel(t.Context())
	defer load.Wait()
	defer cancel()
	for _, tool := range []string{"bank__balance", "bank__balance", "bank__transfer"} {
		client := b.Agent("coder")
		load.Go(func() {
			for turn := 0; ctx.Err() == nil; turn++ {
				reply := front.call(client, turn, tool)
				made.Add(1)
				if tool == "bank__transfer" {
					assert.Equal(t, "pending", reply.Decision("outcome"), reply.Body)
				} else if assert.Equal(t, "120", reply.Text(), reply.Body) {
					ran.Add(1)
				}
			}
		})
	}
	for _, r := range slices.Concat(fleet, fleet) {
		front.takeOut(r)
		r.stop()
		r.start(t, harness.Program("sallyport"))
		front.takeOut(nil)
		enough := made.Load() + 20
		harness.Until(t, "calls go on", func() bool { return made.Load() > enough })
	}
	cancel()
	load.Wait()

	t.Logf("%d calls were made", made.Load())
	d.URL, d.ClientBinary = "http://"+front.gateways[0].address(0), ""
	assert.Len(t, b.server.Calls(), int(ran.Load()))
	assert.Len(t, b.Decided("allowed"), int(ran.Load()))
	assert.Contains(t, b.Must("audit", "verify"), "sound")
}
