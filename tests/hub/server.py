"""As much of the Hub as the real client needs to push and pull, on a loopback port."""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.branches, self.commits, self.large, self.private = {}, {}, {}, set()

    def commit(self, repo, branch, files):
        commit = hashlib.sha1(str(len(self.commits)).encode()).hexdigest()
        self.commits[commit] = files
        self.branches.setdefault(repo, {})[branch] = commit
        return commit

    def resolve(self, repo, revision="main"):
        return self.branches[repo].get(revision) or {commit: commit for commit in self.commits}[revision]

    def files(self, repo, revision="main"):
        return self.commits[self.resolve(repo, revision)]


@contextmanager
def running():
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        yield hub
        hub.shutdown()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *args):
        pass

    def route(self):
        url = urlsplit(self.path)
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.query = parse_qs(url.query)
        api = r"/api/(?:models|datasets)/([^/]+/[^/]+)"
        for pattern, answer in [
            (r"/api/repos/create", self.create),
            (r"/api/validate-yaml", lambda: self.send({})),
            (rf"{api}/branch/(.+)", self.branch),
            (rf"{api}/preupload/.+", self.preupload),
            (r"/.+\.git/info/lfs/objects/batch", self.large_batch),
            (r"/large/(.+)", self.large_upload),
            (rf"{api}/commit/(.+)", self.commit),
            (rf"{api}/(?:tree|paths-info)/([^/]+)/?(.*)", self.tree),
            (rf"{api}(?:/revision/(.+))?", self.info),
            (r"(?:/datasets)?/([^/]+/[^/]+)/resolve/([^/]+)/(.+)", self.download),
        ]:
            if match := re.fullmatch(pattern, url.path):
                try:
                    return answer(*(unquote(group) for group in match.groups() if group is not None))
                except KeyError:
                    code = "RevisionNotFound" if match[1] in self.server.branches else "RepoNotFound"
                    return self.send({}, 404, {"X-Error-Code": code})
        return self.send({}, 404)

    do_GET = do_HEAD = do_POST = do_PUT = route

    def send(self, content, status=200, headers=None):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def create(self):
        request = json.loads(self.body)
        repo = f"{request['organization'] or 'me'}/{request['name']}"
        if repo not in self.server.branches:
            self.server.commit(repo, "main", {})
            if request.get("private") or request.get("visibility") == "private":
                self.server.private.add(repo)
        self.send({"url": f"{self.server.url}/{repo}"})

    def branch(self, repo, name):
        self.server.branches[repo].setdefault(name, self.server.resolve(repo))
        self.send({})

    def preupload(self, repo):
        paths = [file["path"] for file in json.loads(self.body)["files"]]
        modes = {path: "lfs" if path.endswith(".safetensors") else "regular" for path in paths}
        self.send(
            {"files": [{"path": path, "uploadMode": mode, "shouldIgnore": False} for path, mode in modes.items()]}
        )

    def large_batch(self):
        objects = json.loads(self.body)["objects"]
        self.send(
            {"objects": [o | {"actions": {"upload": {"href": f"{self.server.url}/large/{o['oid']}"}}} for o in objects]}
        )

    def large_upload(self, oid):
        self.server.large[oid] = self.body
        self.send({})

    def commit(self, repo, branch):
        if repo.endswith("/full"):
            return self.send({"error": "storage limit reached"}, 403)
        files = dict(self.server.files(repo, branch))
        for line in map(json.loads, self.body.splitlines()):
            value = line["value"]
            if line["key"] != "header":
                files[value["path"]] = (
                    self.server.large[value["oid"]] if "oid" in value else base64.b64decode(value["content"])
                )
        commit = self.server.commit(repo, branch, files)
        return self.send({"commitOid": commit, "commitUrl": f"{self.server.url}/{repo}/commit/{commit}"})

    def tree(self, repo, revision, folder):
        files = self.server.files(repo, revision)
        asked = parse_qs(self.body.decode()).get("paths", files)
        entries = [
            {"type": "file", "path": path, "size": len(content), "oid": hashlib.sha1(content).hexdigest()}
            for path, content in files.items()
            if path in asked
        ]
        self.send({}, 404, {"X-Error-Code": "EntryNotFound"}) if folder else self.send(entries)

    def info(self, repo, revision="main"):
        siblings = [{"rfilename": path} for path in self.server.files(repo, revision)]
        about = {"id": repo, "sha": self.server.resolve(repo, revision), "private": repo in self.server.private}
        self.send(about | {"siblings": siblings, "tags": []})

    def download(self, repo, revision, path):
        headers = {"X-Repo-Commit": self.server.resolve(repo, revision)}
        content = self.server.files(repo, revision).get(path)
        if content is None:
            return self.send({}, 404, headers | {"X-Error-Code": "EntryNotFound"})
        return self.send(content, 200, headers | {"ETag": f'"{hashlib.sha1(content).hexdigest()}"'})
