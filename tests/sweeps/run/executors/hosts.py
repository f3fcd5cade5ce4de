"""Test machines on one kernel. Each has its own network, processes, home and temporary folder.

They share a bridge and have no route beyond it. `ray stop`, which kills by name, sees only its own machine.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import pytest

CHECKOUT = Path(__file__).parents[4]
ADDRESSES = {"laptop": "10.213.0.1", "head": "10.213.0.2", "worker": "10.213.0.3"}
HOME, MARKS = "/run/host/home", "/run/host/marks"
USER, USER_ID = "researcher", 1234
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

# Ray finds a machine's address by routing towards a public DNS server. Here it is told the address.
SITECUSTOMIZE = """
import importlib.machinery, sys

class Finder:
    def find_spec(self, name, path, target=None):
        if name == "ray._private.services":
            spec = importlib.machinery.PathFinder.find_spec(name, path)
            load = spec.loader.exec_module
            def exec_module(module):
                load(module)
                module.node_ip_address_from_perspective = lambda address=None: {address!r}
            spec.loader.exec_module = exec_module
            return spec

sys.meta_path.insert(0, Finder())
"""

# Process 1 of a machine. It ends, and takes the machine with it, when the test's end of its input closes.
BOOT = """
set -e
hostname {name}
ip link set lo up
mount -t tmpfs tmpfs /run
mkdir /run/host /run/tmp /run/root /run/sshd
mount --bind {disk} /run/host
mount --bind {home} /run/host/home
for folder in /tmp /root; do mount --bind $folder /run$folder; done
for folder in /tmp /root /dev/shm; do mount -t tmpfs tmpfs $folder; done
for folder in {kept}; do mkdir -p "$folder"; mount --bind "/run$folder" "$folder"; done
umount /run/tmp /run/root
for file in passwd hosts nsswitch.conf; do mount --bind /run/host/etc/$file /etc/$file; done
echo up
read -r _
"""


def needs(*programs):
    """Skip without the right to make namespaces, or without one of the programs."""
    for program in ("ip", "unshare", "nsenter", *programs):
        if not shutil.which(program, path=f"{os.environ['PATH']}:{SYSTEM_PATH}"):
            pytest.skip(f"needs {program}")
    if os.geteuid() != 0 or subprocess.run(["unshare", "--net", "--mount", "true"]).returncode:
        pytest.skip("needs root, to make network namespaces")


class Host:
    def __init__(self, name, disk, home, python, shared, environment):
        self.name, self.address, self.disk, self.home = name, ADDRESSES[name], disk, home
        self.environment = {
            "HOME": HOME,
            "PATH": f"{python}:{SYSTEM_PATH}",
            "PYTHONPATH": "/run/host/site",
            "LANG": "C.UTF-8",
            "RAY_USAGE_STATS_ENABLED": "0",
            **environment,
        }
        exports = "".join(f"export {key}={shlex.quote(value)}\n" for key, value in self.environment.items())
        for path, text in {
            "home/.bashrc": exports,
            # Ray queries cloud metadata addresses unless this file exists.
            "home/ray_bootstrap_config.yaml": "{}",
            "site/sitecustomize.py": SITECUSTOMIZE.format(address=self.address),
            # ssh takes the home folder from here, and ignores $HOME.
            "etc/passwd": f"root:*:0:0::{HOME}:/bin/bash\nsshd:*:100:65534::/run/sshd:/bin/false\n"
            f"{USER}:*:{USER_ID}:{USER_ID}::{HOME}:/bin/bash\n",
            # As on Debian, a machine's own name leads to loopback.
            "etc/hosts": "127.0.0.1 localhost\n"
            + "".join(f"{ip} {host}\n" for host, ip in (ADDRESSES | {name: "127.0.1.1"}).items()),
            "etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
        }.items():
            (disk / path).parent.mkdir(parents=True, exist_ok=True)
            (disk / path).write_text(text)
        needed = {CHECKOUT, sys.prefix, sys.base_prefix, *shared, *filter(os.path.isdir, sys.path)}
        kept = sorted(str(path) for path in needed if re.match("/(tmp|root)/", str(path)))
        boot = BOOT.format(
            name=name, disk=shlex.quote(str(disk)), home=shlex.quote(str(home)), kept=shlex.join(kept)
        )
        namespaces = ["--net", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
        self._unshare = subprocess.Popen(
            ["unshare", *namespaces, "--propagation=private", "bash", "-c", boot],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self.environment,
        )
        assert self._unshare.stdout.readline() == b"up\n"

    @property
    def pid(self):
        """Looked up each time: a number kept from a machine that is off might be a stranger's."""
        assert self._unshare.poll() is None, f"{self.name} is off"
        return psutil.Process(self._unshare.pid).children()[0].pid

    def start(self, command, **options):
        enter = ["nsenter", f"--target={self.pid}", "--net", "--mount", "--uts", "--pid"]
        return subprocess.Popen(
            [*enter, "bash", "-c", f"cd; {command}"],
            env=self.environment,
            stdin=subprocess.DEVNULL,
            text=True,
            **options,
        )

    def run(self, command, check=True, seconds=600):
        """The command's output. It goes through a file, which a daemon may keep open."""
        log = self.disk / "output"
        with log.open("w") as output:
            status = self.start(command, stdout=output, stderr=output).wait(seconds)
        text = log.read_text()
        log.unlink()
        assert not (check and status), f"{command} failed on {self.name}:\n{text[-6000:]}"
        return text

    def ip(self, *commands):
        enter = ["nsenter", f"--target={self.pid}", "--net", "ip", "-batch", "-"]
        subprocess.run(enter, input="\n".join(commands), text=True, check=True, env=self.environment)

    def serve_ssh(self, key):
        shutil.copy(key, self.disk / "host_key")
        shutil.copy(f"{key}.pub", self.disk / "authorized_keys")
        options = "-o AuthorizedKeysFile=/run/host/authorized_keys -o StrictModes=no -o UseDNS=no"
        self.run(f"$(command -v sshd) -f /dev/null -h /run/host/host_key {options}")

    def attempts_to_leave(self):
        """How often anything here has looked for a route to an address beyond the bridge."""
        names, values = (
            line.split() for line in Path(f"/proc/{self.pid}/net/snmp").read_text().split("\n")[:2]
        )
        return int(values[names.index("OutNoRoutes")])

    def power_off(self):
        self._unshare.stdin.close()
        self._unshare.wait()
        self._unshare.stdout.close()


@contextmanager
def network(folder, node_python=None, shared=(), environment=None, shared_home=False):
    """A laptop, a head and a worker. The nodes have our environment, unless given another Python's folder."""
    ours = Path(sys.executable).parent
    # The nodes need not compile what this machine has.
    compiled = {name: value for name, value in os.environ.items() if name.startswith("NUMBA_CACHE")}
    shared = (*shared, *filter(os.path.isabs, compiled.values()))
    environment = (environment or {}) if node_python else compiled | (environment or {})
    with ExitStack() as stack:
        hosts = []
        for name in ADDRESSES:
            python = ours if name == "laptop" else node_python or ours
            home = folder / ("head" if shared_home and name == "worker" else name) / "home"
            hosts.append(Host(name, folder / name, home, python, shared, environment))
            stack.callback(hosts[-1].power_off)
        laptop, *nodes = hosts
        laptop.ip("link add lan type bridge", f"address add {laptop.address}/24 dev lan", "link set lan up")
        for node in nodes:
            laptop.ip(
                f"link add to-{node.name} type veth peer name eth0 netns {node.pid}",
                f"link set to-{node.name} master lan up",
            )
            node.ip(f"address add {node.address}/24 dev eth0", "link set eth0 up")
        yield hosts
