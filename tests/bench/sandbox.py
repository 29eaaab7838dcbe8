"""A granted download against a bare one, and what many secret files cost a command."""

import subprocess
from statistics import median

from tests.support.sandbox import Quiet, confined, serving, stub_resolver
from tests.support.scripted_model import call

MEGABYTES = 200
BLOCK = bytes(1 << 20)


class Download(Quiet):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", str(MEGABYTES << 20))
        self.end_headers()
        for _ in range(MEGABYTES):
            self.wfile.write(BLOCK)


def speed(user, mode, arguments):
    command = f"curl -sf -o download -w '%{{speed_download}}' {arguments} && rm download"
    results = user.use_tools(*[call("bash", command=command)] * 5, mode=mode)
    return median(map(float, results)) / 1e6


def command_ms(user):
    assert confined(user, *(f"true {number}" for number in range(11))) == ["(no output)"] * 11
    times = [request.at for request in user.model.requests]
    return 1000 * (times[1] - times[0]), 100 * (times[-1] - times[1])


def among_branches(user, branches):
    """Each command has its own copy of the refs."""
    user.git("commit", "-q", "--allow-empty", "-m", "First")
    orders = "".join(f"create refs/remotes/origin/user{n % 30}/{n} HEAD\n" for n in range(branches))
    subprocess.run(["git", "update-ref", "--stdin"], cwd=user.project, input=orders, text=True, check=True)
    first, later = command_ms(user)
    return {
        f"first command, {branches:,} loose refs (ms)": first,
        "each after that (ms)": later,
    }


def measure(user, scale):
    stub_resolver(user, {"packages.test": "127.0.0.1"})
    with serving(Download) as server:
        port = server.server_port
        user.configure({"sandbox": {"network": ["packages.test", f"localhost:{port}"]}})
        bare = speed(user, "yolo", f"localhost:{port}")
        figures = {
            "download, bare (MB/s)": bare,
            "through the proxy (% of bare)": 100 * speed(user, "write", f"-p packages.test:{port}") / bare,
            "from a local service (% of bare)": 100 * speed(user, "write", f"localhost:{port}") / bare,
        }
    figures |= among_branches(user, 300 * scale)
    files = 320 * scale
    for number in range(files):
        user.write(f"keys/{number % 40}/{number}.pem", "made up")
    first, later = command_ms(user)
    return figures | {f"first command, {files:,} key files (ms)": first, "each later one (ms)": later}
