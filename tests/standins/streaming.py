"""The rule-enforcing provider, with what agent frameworks need besides: streams, failures and a pause."""

import json
from collections import deque
from http.server import BaseHTTPRequestHandler

from tests.standins.providers import Provider, Refused


class StreamingProvider(Provider):
    """`before` holds a function for each coming request, which runs first. If it gives a status, that is sent."""

    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = _Handler
        self.before = deque()


def _chat_events(reply):
    choice = reply["choices"][0]
    message = choice["message"]
    content = message.get("content") or ""
    deltas = [{"role": "assistant"}, *({"content": piece} for piece in (content[:3], content[3:]) if piece)]
    deltas += [{"tool_calls": [{"index": i, **call}]} for i, call in enumerate(message.get("tool_calls", ()))]
    chunk = {**reply, "object": "chat.completion.chunk", "usage": None}
    for delta in deltas:
        yield chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    last = {"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}
    yield chunk | {"choices": [last], "usage": reply["usage"]}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, route = self.server, self.path.partition("?")[0].rpartition("/")[2]
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.requests.append(body)
        if server.before and (status := server.before.popleft()()):
            return self._send(status, json.dumps({"error": {"message": "Scripted failure."}}))
        answer = {"completions": server.chat, "responses": server.responses, "messages": server.messages}
        try:
            reply = {"model": body["model"], **answer[route](body)}
        except Refused as refusal:
            return self._send(400, json.dumps({"error": {"message": str(refusal)}}))
        if route == "responses":
            details = {"input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0}}
            usage = reply["usage"] | details | {"output_tokens_details": {"reasoning_tokens": 0}}
            reply |= {"id": f"resp_{len(server.requests)}", "created_at": 1, "usage": usage}
        if not body.get("stream"):
            return self._send(200, json.dumps(reply))
        events = "".join(f"data: {json.dumps(event)}\n\n" for event in _chat_events(reply))
        return self._send(200, events + "data: [DONE]\n\n", "text/event-stream")

    def _send(self, status, text, content_type="application/json"):
        data = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
