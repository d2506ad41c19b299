"""Enough of the Hub's HTTP interface for the real client to push to a dataset repository and load from it."""

import base64
import hashlib
import http.server
import json
import re
from urllib.parse import parse_qs, unquote, urlsplit


def revision(files):
    return hashlib.sha1(repr(sorted(files.items())).encode()).hexdigest()


def hub_handler(repositories, faults):
    """`repositories` maps each name to its `private` flag, its `files`, and the `history` of those after each commit.

    `faults` maps an action, such as "commit", to what its next requests get: a status, one with its headers, None for
    their answer, or a function that runs first.
    """
    blobs = {}

    def entries(files):
        folders = {path[: cut.start()] for path in files for cut in re.finditer("/", path)}
        return [{"type": "directory", "path": path, "oid": "0"} for path in sorted(folders)] + [
            {"type": "file", "path": path, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
            for path, data in sorted(files.items())
        ]

    class Hub(http.server.BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def reply(self, body, status=200, **headers):
            data = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            for name, value in {"Content_Length": len(data), **headers}.items():
                self.send_header(name.replace("_", "-"), str(value))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(data)

        def handle_any(self):
            url, home = urlsplit(self.path), f"http://{self.headers['Host']}"
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if url.path == "/api/repos/create":
                asked = json.loads(body)
                name = f"{asked.get('organization') or 'me'}/{asked['name']}"
                is_private = asked.get("private") or asked.get("visibility") == "private"
                repositories.setdefault(name, {"private": is_private, "files": {}, "history": []})
                return self.reply({"url": f"{home}/datasets/{name}"})
            if url.path.startswith("/blobs/"):
                blobs[url.path.removeprefix("/blobs/")] = body
            if url.path.startswith(("/blobs/", "/api/validate-yaml")):
                return self.reply({})
            found = re.fullmatch(
                r"(?:/api)?(?:/datasets)?/([^/]+/[^/]+?)(?:\.git)?(?:/([^/]+)/([^/]+)/?(.*))?", url.path
            )
            if not found:
                return self.reply({})
            name, action, at, path = found.groups()
            if name not in repositories:
                return self.reply({}, 404, X_Error_Code="RepoNotFound")
            fault = faults[action].pop(0) if faults.get(action) else None
            if status := fault() if callable(fault) else fault:
                status, headers = status if isinstance(status, tuple) else (status, {})
                return self.reply({"error": "the mock says no"}, status, Content_Type="application/json", **headers)
            files, history, path = repositories[name]["files"], repositories[name]["history"], unquote(path or "")
            if action not in (None, "info") and at != "main":
                files = next((earlier for earlier in [files, *history[::-1]] if revision(earlier) == at), None)
                if files is None:
                    return self.reply({}, 404, X_Error_Code="RevisionNotFound")
            missing = {"status": 404, "X_Error_Code": "EntryNotFound", "X_Repo_Commit": revision(files)}
            if action in (None, "revision"):
                siblings = [{"rfilename": path} for path in files]
                return self.reply(
                    {"id": name, "sha": revision(files), "private": repositories[name]["private"], "siblings": siblings}
                )
            if action == "preupload":
                modes = [
                    (file["path"], "lfs" if "-of-" in file["path"] else "regular") for file in json.loads(body)["files"]
                ]
                return self.reply(
                    {"files": [{"path": at, "uploadMode": mode, "shouldIgnore": False} for at, mode in modes]}
                )
            if action == "info":
                objects = json.loads(body)["objects"]
                return self.reply(
                    {
                        "objects": [
                            one | {"actions": {"upload": {"href": f"{home}/blobs/{one['oid']}"}}} for one in objects
                        ]
                    }
                )
            if action == "commit":
                for kind, value in (json.loads(line).values() for line in body.splitlines()):
                    if kind == "header" and value.get("parentCommit") not in (None, revision(files)):
                        return self.reply({}, 412)
                    if kind == "deletedFile":
                        del files[value["path"]]
                    elif kind != "header":
                        files[value["path"]] = (
                            blobs[value["oid"]] if kind == "lfsFile" else base64.b64decode(value["content"])
                        )
                history.append(dict(files))
                return self.reply(
                    {"commitUrl": f"{home}/datasets/{name}/commit/{revision(files)}", "commitOid": revision(files)}
                )
            if action == "paths-info":
                wanted = json.loads(body)["paths"] if body.startswith(b"{") else parse_qs(body.decode())["paths"]
                return self.reply([entry for entry in entries(files) if entry["path"] in wanted])
            if action == "tree":
                below = re.escape(f"{path}/" * bool(path)) + (
                    ".+" if "recursive=true" in url.query.lower() else "[^/]+"
                )
                listed = [entry for entry in entries(files) if re.fullmatch(below, entry["path"])]
                return self.reply(listed) if listed or not path else self.reply({}, **missing)
            if path not in files:
                return self.reply({}, **missing)
            headers = {"ETag": f'"{hashlib.sha1(files[path]).hexdigest()}"', "X_Repo_Commit": revision(files)}
            if part := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
                return self.reply(files[path][int(part[1]) : int(part[2] or len(files[path])) + 1], 206, **headers)
            return self.reply(files[path], **headers)

        do_GET = do_HEAD = do_POST = do_PUT = handle_any

    return Hub
