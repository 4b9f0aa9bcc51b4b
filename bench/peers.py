"""The MPI libraries that Sinew is measured against: how to build for each, and how to start a job."""
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

PEERS = Path(os.environ.get("PEERS", Path.home() / ".cache/sinew-peers"))
HOSTS = [host for host in os.environ.get("CLUSTER_HOSTS", "").split(",") if host]
RSH = os.environ.get("CLUSTER_RSH")
CORES = len(os.sched_getaffinity(0))
PACKAGES = {"openmpi": ["openmpi", "ucx", "ucc"], "mpich": ["mpich"], "mvapich": ["mvapich"], "impi": ["impi_rt"]}
LIBRARY_OF = {"openmpi4": "debian", "openmpi5": "openmpi", "tuned": "debian", "ucx": "openmpi", "ucc": "openmpi",
              "mpich": "mpich", "mvapich": "mvapich", "intel": "impi", "bridge": "debian", "sinew": "sinew"}
OURS = ("sinew", "bridge")
PEER_NAMES = [runner for runner in LIBRARY_OF if runner not in OURS]
SPINNERS = ("mpich", "mvapich")  # they never yield a core

Launch = tuple[list[object], dict[str, str]]  # a command, and what it adds to the environment


@dataclass(frozen=True)
class Layout:
    ranks_by_host: tuple[int, ...]
    transport: str = "shm"  # inside a host
    threads: int = 1

    @property
    def ranks(self) -> int:
        return sum(self.ranks_by_host)

    @property
    def spans_hosts(self) -> bool:
        return len(self.ranks_by_host) > 1

    @property
    def is_crowded(self) -> bool:
        return self.ranks * self.threads > CORES

    @property
    def device(self) -> str:
        return "eth0" if self.spans_hosts else "lo"

    @property
    def binding(self) -> str:
        return "none" if self.is_crowded or self.spans_hosts else "core"

    @property
    def host_list(self) -> str:
        return ",".join(f"{host}:{ranks}" for host, ranks in zip(HOSTS, self.ranks_by_host))

    def suits(self, runner: str) -> bool:
        return runner not in SPINNERS or (self.transport == "shm" and self.binding == "core")


@dataclass(frozen=True)
class Sinew:
    launcher: Path
    bridge: Path


def setup() -> None:
    for name, packages in PACKAGES.items():
        if not (PEERS / name / "lib").exists():
            subprocess.run(["micromamba", "create", "-qy", "-p", PEERS / name, "-c", "conda-forge", *packages],
                           check=True, stdout=subprocess.DEVNULL)


def is_installed(runner: str) -> bool:
    library = LIBRARY_OF[runner]
    return bool(shutil.which("mpicc.openmpi")) if library == "debian" else (PEERS / library / "lib").exists()


def build(library: str, arguments: list[str], binary: Path) -> Path:
    compiler, link = ["mpicc.openmpi"], []
    if library != "debian":
        headers = PEERS / ("mvapich" if library == "impi" else library) / "include"  # the same ABI
        compiler = ["cc", f"-I{headers}"]
        link = [f"{PEERS / library}/lib/libmpi.so", f"-Wl,-rpath,{PEERS / library}/lib"]
    subprocess.run([*compiler, "-O2", *arguments, "-o", binary, *link, "-lm"], check=True)
    return binary


def hydra(runner: str, layout: Layout) -> Launch:
    prefix = PEERS / ("mpich" if runner == "sinew" else LIBRARY_OF[runner])
    command: list[object] = [prefix / "bin/mpiexec", "-n", layout.ranks, "-hosts"]
    command += [layout.host_list, "-launcher", "ssh", "-launcher-exec", RSH] if layout.spans_hosts else ["127.0.0.1"]
    if runner != "intel":
        return command + ["-bind-to", layout.binding], {}
    env = {"I_MPI_ROOT": str(prefix), "FI_PROVIDER_PATH": f"{prefix}/lib", "FI_PROVIDER": "tcp",
           "I_MPI_FABRICS": "ofi" if layout.transport == "tcp" else "shm:ofi" if layout.spans_hosts else "shm",
           "PATH": f"{prefix}/bin:{os.environ['PATH']}"}
    if layout.transport == "tcp":  # or its collectives would still use shared memory
        env |= {"I_MPI_COLL_INTRANODE": "pt2pt"}
    if layout.is_crowded:
        env |= {"I_MPI_THREAD_YIELD": "2", "I_MPI_SPIN_COUNT": "1", "I_MPI_PIN": "0"}
    return command, env


def open_mpi(runner: str, layout: Layout) -> Launch:
    debian, tcp = LIBRARY_OF[runner] == "debian", layout.transport == "tcp"
    btl = ["self"] + ["vader" if debian else "sm"] * (not tcp) + ["tcp"] * (tcp or layout.spans_hosts)
    mca = {"pml": "ob1", "btl": ",".join(btl), "btl_tcp_if_include": layout.device,
           "mpi_yield_when_idle": int(layout.is_crowded)}
    if runner in ("ucx", "ucc"):
        mca |= {"pml": "ucx", "btl": "self", "pml_ucx_tls": "any", "pml_ucx_devices": "any"}
    if runner == "tuned":
        mca |= {"btl_vader_single_copy_mechanism": "none", "coll_tuned_use_dynamic_rules": 1,
                "coll_tuned_alltoallv_algorithm": 1}
    if runner == "ucc":
        mca |= {"coll_ucc_enable": 1, "coll_ucc_priority": 100}
    command: list[object] = ["mpirun.openmpi" if debian else PEERS / "openmpi/bin/mpirun", "--allow-run-as-root",
                             "--oversubscribe", "--bind-to", layout.binding, "-n", layout.ranks]
    if layout.spans_hosts:
        command += ["--mca", "plm_rsh_agent", RSH, "-H", layout.host_list]
    return command, {f"OMPI_MCA_{key}": str(value) for key, value in mca.items()}


def launch(runner: str, layout: Layout, sinew: Sinew) -> Launch:
    command: list[object]
    env: dict[str, str]
    if runner == "sinew" and not layout.spans_hosts:
        command, env = [sinew.launcher, "-n", layout.ranks], {}
    else:
        command, env = (hydra if runner in ("sinew", "intel", *SPINNERS) else open_mpi)(runner, layout)
    if runner == "bridge":
        command += ["-x", f"LD_PRELOAD={sinew.bridge}"]
    if runner in OURS and layout.transport != "shm":
        env |= {"SINEW_TRANSPORTS": layout.transport}
    if runner in OURS and layout.transport == "tcp":
        env |= {"SINEW_DEVICES": layout.device}
    if runner not in OURS:
        env |= {"UCX_TLS": "tcp,self" if layout.transport == "tcp" else
                           "sm,tcp,self" if layout.spans_hosts else "sm,self",
                "UCX_NET_DEVICES": layout.device, "FI_TCP_IFACE": layout.device}
    if layout.threads > 1:
        env |= {"OVER_MPI_THREADS": "1"}
    return command, env


def packets_sent(device: str) -> int:
    rows = (line.split() for line in Path("/proc/net/dev").read_text().splitlines())
    return next(int(row[10]) for row in rows if row[0] == f"{device}:")


def run(runner: str, layout: Layout, sinew: Sinew, program: list[str], seconds: int) -> tuple[str, str]:
    """Returns the job's output, and what went wrong, if anything."""
    command, env = launch(runner, layout, sinew)
    before = packets_sent(layout.device)
    done = subprocess.run(["timeout", "-k5", str(seconds), *map(str, command), *program], env=os.environ | env,
                          stdin=subprocess.DEVNULL, text=True, errors="replace", capture_output=True, check=False)
    if done.returncode != 0 or "cannot be preloaded" in done.stderr:
        return done.stdout, f"exit {done.returncode} {done.stderr[:300]!r}"
    needs_device = runner in OURS and (layout.transport == "tcp" or layout.spans_hosts)
    if needs_device and packets_sent(layout.device) - before < 100:
        return "", f"it did not use {layout.device}"
    return done.stdout, ""
