"""GitHub's issues, comments and pull requests on loopback, as its docs describe them.

It also serves a Slack-style webhook.
"""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

TOKEN = "ghs_testtoken0123456789"
HOOK = "/services/T000/B000/hooksecret0123456789"
BOT = "github-actions[bot]"
REPOSITORY = "acme/toy"


class GitHub:
    def __init__(self):
        self.issues, self.comments, self.pulls, self.messages = [], [], [], []
        self.requests = []
        self.login = BOT
        self.deleted = set()
        self._faults = []
        self._server = HTTPServer(("127.0.0.1", 0), _Handler)
        self._server.github = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.variables = {
            "GITHUB_API_URL": self.url,
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_TOKEN": TOKEN,
            "STEPWATCH_WEBHOOK_URL": self.url + HOOK,
            "no_proxy": "127.0.0.1",
        }

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def fail(self, request, status=None, headers=None, body=None, *, applied=False, times=1):
        """Spoil the next requests that match "METHOD /path". With no status, hang up."""
        self._faults += [(request, applied, (status, headers or {}, body or {}))] * times

    def add_issue(self, title, body, login):
        number = len(self.issues) + 1
        issue = {"number": number, "title": title, "state": "open", "state_reason": None}
        self.issues.append(issue | self._post(1000 + number, f"issues/{number}", body, login))
        return self.issues[-1]

    def add_comment(self, number, body, login):
        id = len(self.comments) + 1
        post = self._post(id, f"issues/{number}#issuecomment-{id}", body, login)
        self.comments.append(post | {"on": number})
        return self.comments[-1]

    def add_pull(self, number, owner, branch, sha):
        repository = {"id": sum(owner.encode()), "owner": {"login": owner}}
        head = {"label": f"{owner}:{branch}", "ref": branch, "sha": sha, "repo": repository}
        self.pulls.append({"number": number, "head": head})
        return self.pulls[-1]

    def writes(self):
        return [r for r in self.requests if not r.startswith(("GET", "POST /graphql"))]

    def answer(self, method, target, headers, body):
        request = f"{method} {urlsplit(target).path}"
        self.requests.append(request)
        fault = next((each for each in self._faults if re.search(each[0], request)), None)
        if not fault:
            return self._route(request, target, headers, body)
        self._faults.remove(fault)
        if fault[1]:
            self._route(request, target, headers, body)
        return fault[2]

    def _post(self, id, path, body, login):
        url = f"https://github.invalid/{REPOSITORY}/{path}"
        return {"id": id, "html_url": url, "body": body, "user": {"login": login}}

    def _route(self, request, target, headers, body):
        if request == f"POST {HOOK}":
            assert "Authorization" not in headers
            self.messages.append(body["text"])
            return 200, {}, "ok"
        if headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, {}, {"message": "Bad credentials"}
        if request == "POST /graphql":
            return 200, {}, {"data": {"viewer": {"login": self.login}}}
        if len(body.get("body", "")) > 65_536 or len(body.get("title", "")) > 256:
            return 422, {}, {"message": "Validation Failed"}
        query = dict(parse_qsl(urlsplit(target).query))
        path = re.sub(f"/(repos/{REPOSITORY}|repositories/1)/", "", request)
        match [int(part) if part.isdigit() else part for part in re.split("[ /]", path)]:
            case ["GET", "issues"]:
                found = [
                    each
                    for each in self.issues[:: 1 if query.get("direction") == "asc" else -1]
                    if query.get("state", "open") in ("all", each["state"])
                    and query.get("creator") in (None, each["user"]["login"])
                    and each["number"] not in self.deleted
                ]
                return self._page(found, target, query)
            case ["POST", "issues"]:
                return 201, {}, self.add_issue(body["title"], body["body"], self.login)
            case [_, "issues", number, *_] if number in self.deleted:
                return 410, {}, {"message": "This issue was deleted"}
            case ["GET" | "PATCH", "issues", int(number)]:
                self.issues[number - 1].update(body)
                return 200, {}, self.issues[number - 1]
            case ["GET", "issues", number, "comments"]:
                return self._page([c for c in self.comments if c["on"] == number], target, query)
            case ["POST", "issues", number, "comments"]:
                return 201, {}, self.add_comment(number, body["body"], self.login)
            case ["PATCH", "issues", "comments", id]:
                self.comments[id - 1].update(body)
                return 200, {}, self.comments[id - 1]
            case ["GET", "pulls"]:
                found = [p for p in self.pulls if query.get("head") in (None, p["head"]["label"])]
                return self._page(found, target, query)
            case ["GET", "pulls", number] if any(p["number"] == number for p in self.pulls):
                return 200, {}, next(p for p in self.pulls if p["number"] == number)
        return 404, {}, {"message": "Not Found"}

    def _page(self, items, target, query):
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        path = urlsplit(target).path.replace(f"repos/{REPOSITORY}", "repositories/1")
        link = f'<{self.url}{path}?{urlencode(query | {"page": page + 1})}>; rel="next"'
        headers = {"Link": link} if items[page * size :] else {}
        return 200, headers, items[(page - 1) * size : page * size]


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        status, headers, answer = self.server.github.answer(
            self.command, self.path, self.headers, body
        )
        if status is None:
            return
        content = (answer if isinstance(answer, str) else json.dumps(answer)).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PATCH = _serve

    def log_message(self, *_):
        pass
