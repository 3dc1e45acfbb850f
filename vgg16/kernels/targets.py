"""The instruction sets that kernels are generated for."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    """An instruction set, and the shape of kernel that suits the CPUs that have it."""

    name: str
    family: str  # the start of the LLVM triple; "" runs anywhere
    features: tuple[str, ...]  # that the CPU must have
    lanes: int  # 32-bit lanes in a vector
    tiles: int  # the tiles in a register block
    vectors: int  # the vectors of outputs in a register block
    multiply: str = ""  # an intrinsic that multiplies int16 pairs; "" widens single values instead
    crossed_vectors: int = 0  # how many of `vectors`, from the first, use the crossed sum that products.py explains
    crossed_from: int = 0  # layers with fewer input channels than this cross no vectors
    group: int = 64  # the outputs that go through the products and the output transform together
    streams: bool = False  # see Conv.streams; it needs vectors that fill a cache line

    @property
    def accumulates(self) -> bool:
        """Whether the multiply instruction also adds its products to a sum."""
        return "vpdpwssd" in self.multiply

    @property
    def panel(self) -> int:
        """Output channels in one register block."""
        return self.vectors * self.lanes

    @property
    def depth(self) -> int:
        """Input channels that one multiply takes."""
        return 2 if self.multiply else 1


_AVX2 = ("avx2", "fma")
_AVX512 = (*_AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl")
_VNNI = (*_AVX512, "avx512vnni")
_AMD = "sse4a"  # no kernel needs it, but only AMD's CPUs have it

# Best first.
TARGETS = {
    target.name: target
    for target in (
        Target(
            "avx512-amd",
            "x86_64",
            (*_VNNI, _AMD),
            16,
            6,
            2,
            "llvm.x86.avx512.vpdpwssd.512",
            crossed_vectors=1,
            crossed_from=128,
            group=32,
            streams=True,
        ),
        Target("avx512-vnni", "x86_64", _VNNI, 16, 6, 4, "llvm.x86.avx512.vpdpwssd.512"),
        Target("avx512", "x86_64", _AVX512, 16, 6, 4, "llvm.x86.avx512.pmaddw.d.512"),
        Target("avx2-vnni", "x86_64", (*_AVX2, "avxvnni"), 8, 6, 2, "llvm.x86.avx512.vpdpwssd.256"),
        Target("avx2-amd", "x86_64", (*_AVX2, _AMD), 8, 3, 2, "llvm.x86.avx2.pmadd.wd", crossed_vectors=2),
        Target("avx2", "x86_64", _AVX2, 8, 6, 2, "llvm.x86.avx2.pmadd.wd"),
        Target("sse2", "x86_64", (), 4, 6, 2, "llvm.x86.sse2.pmadd.wd"),
        Target("neon", "aarch64", (), 4, 5, 4),
        Target("portable", "", (), 4, 4, 2),
    )
}
