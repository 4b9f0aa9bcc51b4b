"""Sinew's recipe for Spack 1.0 or later. docs/installing.md says how to use it."""

# Spack's modules can be imported only inside Spack, so mypy cannot see them or their base class.
# mypy: disable-error-code="import-not-found, misc"

from pathlib import Path

from spack.package import depends_on, license, requires, variant, version
from spack_repo.builtin.build_systems.autotools import AutotoolsPackage


class Sinew(AutotoolsPackage):
    """Messages and collectives between processes, over shared memory, verbs and libfabric."""

    # The checkout that holds this recipe.
    git = Path(__file__).resolve().parents[6].as_uri()

    license("BSD-3-Clause")
    version("main", branch="main")
    requires("platform=linux")

    variant("libfabric", default=True, description="TCP, EFA, Slingshot and Omni-Path")
    variant("verbs", default=True, description="InfiniBand and RoCE")
    variant("pmix", default=True, description="Start under PMIx launchers")
    variant("jansson", default=True, description="sinew-counters and sinew-perf --json")
    variant("openmpi", default=False, description="The bridge for Open MPI")
    variant("mpich", default=False, description="The bridge for the MPICH family")

    depends_on("c", type="build")
    depends_on("autoconf@2.69:", type="build")
    depends_on("automake@1.16:", type="build")
    depends_on("libtool", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("check@0.15:", type="test")

    depends_on("hwloc@2.1:")
    depends_on("libfabric@1.17:", when="+libfabric")
    depends_on("rdma-core", when="+verbs")
    depends_on("pmix@3:", when="+pmix")
    depends_on("jansson@2.11:", when="+jansson")
    depends_on("openmpi@4:", when="+openmpi")
    depends_on("mpich@3.3:", when="+mpich")

    def configure_args(self) -> "list[str]":  # quoted, since Spack runs on Python 3.6
        names = ("libfabric", "verbs", "pmix", "jansson", "openmpi", "mpich")
        return [argument for name in names for argument in self.with_or_without(name)]
