"""Lets a test drive `agora mcp` through the official client.

The arguments are the server's command. Each line of input is one call, and gets one line of output.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

import anyio
from mcp import Client, MCPError, StdioServerParameters


async def call(client: Client, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
    try:
        result = await client.call_tool(tool, arguments)
    except MCPError as error:
        return {"refused": str(error)}
    text = "".join(block.text for block in result.content if block.type == "text")
    return {"error": result.is_error, "text": text, "json": result.structured_content}


async def cancel_once_there(signal: Path, scope: anyio.CancelScope) -> None:
    while not signal.exists():
        await anyio.sleep(0.05)
    scope.cancel()


async def answer(client: Client, request: dict[str, Any]) -> dict[str, Any]:
    reply: dict[str, Any] = {"cancelled": True}
    async with anyio.create_task_group() as group:
        if "cancel_on" in request:
            group.start_soon(cancel_once_there, Path(request["cancel_on"]), group.cancel_scope)
        reply = await call(client, request["tool"], request["arguments"])
        group.cancel_scope.cancel()
    return reply


async def main() -> None:
    server = StdioServerParameters(command=sys.argv[1], args=sys.argv[2:], env=dict(os.environ))
    async with Client(server) as client:
        tools = (await client.list_tools()).tools
        print(json.dumps({tool.name: tool.input_schema for tool in tools}), flush=True)
        while line := await anyio.to_thread.run_sync(sys.stdin.readline):
            print(json.dumps(await answer(client, json.loads(line))), flush=True)


if __name__ == "__main__":
    anyio.run(main)
