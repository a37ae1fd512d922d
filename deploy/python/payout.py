"""Works the workflow in deploy/payout/sallyport.yaml: starts a run, has an approval granted and makes the tasks' calls.

SALLYPORT_TOKEN is the initiator's. APPROVER_TOKENS, with spaces between them, stand in for the people who would
vote from their own inboxes: a real harness never holds those. Without them, this waits for people to vote.
"""

import json
import os
import sys
import time
import urllib.parse
import urllib.request

import grpc

from sallyport.gateway.v1 import run_pb2, run_pb2_grpc, task_pb2, task_pb2_grpc
from sallyport.workflow.v1 import approval_pb2, approval_pb2_grpc

URL = os.environ.get("SALLYPORT_URL", "http://127.0.0.1:7420").rstrip("/")
MCP_VERSION = "2026-07-28"


def connect() -> grpc.Channel:
    url = urllib.parse.urlsplit(URL)
    if url.scheme == "https":
        return grpc.secure_channel(url.netloc, grpc.ssl_channel_credentials())
    return grpc.insecure_channel(url.netloc if url.port else f"{url.netloc}:80")


def bearer(token: str) -> list[tuple[str, str]]:
    return [("authorization", f"Bearer {token}")]


def call_tool(session: str, tool: str, arguments: dict[str, object]) -> bool:
    """Calls a tool at /mcp, as the model's MCP client would. Prints the answer, and returns whether it succeeded."""
    meta = {"io.modelcontextprotocol/protocolVersion": MCP_VERSION, "io.modelcontextprotocol/clientCapabilities": {}}
    params = {"name": tool, "arguments": arguments, "_meta": meta}
    request = urllib.request.Request(
        f"{URL}/mcp",
        data=json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode(),
        headers={
            "Authorization": f"Bearer {session}",
            "Content-Type": "application/json",
            "Accept": "application/json",  # so Sallyport sends no stream of events
            "MCP-Protocol-Version": MCP_VERSION,
            "Mcp-Method": "tools/call",
            "Mcp-Name": tool,
        },
    )
    with urllib.request.urlopen(request) as response:
        answer = json.load(response)
    if "error" in answer:
        print(f"{tool}: {answer['error']['message']}")
        return False
    result = answer["result"]
    print(f"{tool}: {''.join(part.get('text', '') for part in result['content'])}")
    return not result.get("isError")


def work(channel: grpc.Channel, session: str, task: str, tool: str, arguments: dict[str, object]) -> None:
    """Works a task that makes one call. If the call fails, so do the task and this program."""
    tasks = task_pb2_grpc.TaskServiceStub(channel)
    tasks.StartTask(task_pb2.StartTaskRequest(task=task), metadata=bearer(session))
    succeeded = call_tool(session, tool, arguments)
    finish = task_pb2.FinishTaskRequest(task=task, status="completed" if succeeded else "failed")
    finished: task_pb2.FinishTaskResponse = tasks.FinishTask(finish, metadata=bearer(session))
    print(f"the run is {finished.run_state}")
    if not succeeded:
        sys.exit(f"The task {task} failed.")


def payout(channel: grpc.Channel, initiator: str, approvers: list[str]) -> None:
    runs = run_pb2_grpc.RunServiceStub(channel)
    tasks = task_pb2_grpc.TaskServiceStub(channel)
    approvals = approval_pb2_grpc.ApprovalServiceStub(channel)

    start = run_pb2.StartRunRequest(workflow="payout")
    run: run_pb2.StartRunResponse = runs.StartRun(start, metadata=bearer(initiator))
    print(f"started {run.run_id}")

    # The session's token is all that the model's side gets.
    work(channel, run.token, "check", "bank__balance", {})

    calls = [{"tool": "bank/transfer", "arguments": {"to": {"eq": "acme"}, "amount": {"lte": 400}}, "max_calls": 1}]
    request = task_pb2.RequestApprovalRequest(task="pay", reason="Pay acme's invoice of 400.", calls=json.dumps(calls))
    requested: task_pb2.RequestApprovalResponse = tasks.RequestApproval(request, metadata=bearer(run.token))
    approval = requested.approval
    print(f"waiting for {approval.ref}", flush=True)
    for approver in approvers:
        approvals.Approve(approval_pb2.ApproveRequest(ref=approval.ref), metadata=bearer(approver))
    while approval.state == "pending":
        time.sleep(1)
        get = approval_pb2.GetApprovalRequest(ref=approval.ref)
        approval = approvals.GetApproval(get, metadata=bearer(initiator)).approval
    print(f"the approval is {approval.state}")
    if approval.state != "approved":
        runs.CancelRun(run_pb2.CancelRunRequest(run_id=run.run_id), metadata=bearer(initiator))
        sys.exit("The run is cancelled, and nothing was paid.")

    work(channel, run.token, "pay", "bank__transfer", {"to": "acme", "amount": 400})


def main() -> None:
    initiator = os.environ.get("SALLYPORT_TOKEN")
    if not initiator:
        sys.exit("Set SALLYPORT_TOKEN to the token of the person who starts the run.")
    try:
        with connect() as channel:
            payout(channel, initiator, os.environ.get("APPROVER_TOKENS", "").split())
    except grpc.RpcError as error:
        sys.exit(f"{error.code().name}: {error.details()}")


if __name__ == "__main__":
    main()
