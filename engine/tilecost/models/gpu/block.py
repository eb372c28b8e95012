"""One thread block: its matrix instruction, registers and shared memory, whether it launches, and how many fit an SM.

Registers and shared memory follow what Triton's compiler allocates.
"""

from collections.abc import Mapping
from functools import cached_property
from types import ModuleType

from tilecost.models.arithmetic import as_count, ceil_div, floor_div, hold, whole_bytes
from tilecost.models.base import Array, Gemm, Machine
from tilecost.models.gpu.kernels import LIBRARY, POINTER, TMA, Constants

WARPGROUP_ROWS = 64  # four warps of 16 rows
WARPS_PER_GROUP = 4
VECTOR_BYTES = 16  # the widest access of a thread, and the alignment that TMA needs
NARROWEST_COPY_BYTES = 4
LINE_BYTES = 128
SCHEDULERS = 4  # each has a quarter of an SM's registers
BASE_REGISTERS = 26  # addresses, counters and descriptors
FRAGMENTS_PER_ACCUMULATOR = 0.375  # this and the next two match the compiler's occupancy best
REGISTERS_PER_LOAD = 1.5
MASK_REGISTERS = 2
REGISTER_GRANULE = 8
SHARED_GRANULE = 128
BARRIER_BYTES = 8

REASONS = (
    "the block needs {required_shared_bytes} bytes of shared memory but can have {available_shared_bytes}",
    "the tile's accumulators do not fit the registers of its warps; use more warps or a smaller tile",
    "the block has more threads than the device allows; use fewer warps",
    "Triton needs block sides and warps that are powers of two, and a block_k of at least 16 (32 for 8-bit types)",
    "the device has no TMA; use the kernel triton-pointer",
    "TMA needs the rows of A, B and C to be multiples of 16 bytes; pad n and k, or use the kernel triton-pointer",
)


class Block:
    """A config applied to a GEMM's types on a machine."""

    def __init__(self, xp: ModuleType, gemm: Gemm, choice: Mapping[str, Array], machine: Machine) -> None:
        self.xp, self.gemm, self.choice, self.machine = xp, gemm, choice, machine
        self.m, self.n, self.k = choice["block_m"], choice["block_n"], choice["block_k"]
        self.stages, self.warps, self.kernel = choice["num_stages"], choice["num_warps"], choice["kernel"]
        self.constants = Constants(xp, machine, self.kernel)
        self.threads = self.warps * self.count("gpu.threads_per_warp")
        self.splits_k = choice["split_k"] > 1
        self.input_bits = xp.maximum(gemm.bits_a, gemm.bits_b)

    def count(self, field: str) -> Array:
        """A whole number of the spec, in the type of the counts."""
        return as_count(self.xp, self.machine[field], self.gemm.m)

    @cached_property
    def stage_bytes(self) -> Array:
        """One step's tiles of A and B."""
        xp, gemm = self.xp, self.gemm
        return whole_bytes(xp, self.m * self.k, gemm.bits_a) + whole_bytes(xp, self.n * self.k, gemm.bits_b)

    @cached_property
    def output_bits(self) -> Array:
        """The parts of a split k are stored as partial sums."""
        return self.xp.where(self.splits_k, self.gemm.bits_acc, self.gemm.bits_c)

    @cached_property
    def input_alignment(self) -> Array:
        """The bytes, up to a cache line, to which every row of A and B is aligned."""
        return self._alignment(self.gemm.k, self.xp.minimum(self.gemm.bits_a, self.gemm.bits_b))

    @cached_property
    def output_alignment(self) -> Array:
        return self._alignment(self.gemm.n, self.gemm.bits_c)

    @cached_property
    def load_width(self) -> Array:
        """The bytes that a thread loads at a time. If A, B or C is unaligned, a library loads at most a word."""
        xp = self.xp
        common = xp.minimum(self.input_alignment, self.output_alignment)
        word = xp.maximum(NARROWEST_COPY_BYTES, self.input_bits / 8)
        by_library = xp.where(common < VECTOR_BYTES, xp.minimum(common, word), common)
        return self._access_width(xp.where(self.kernel == LIBRARY, by_library, self.input_alignment), self.input_bits)

    @cached_property
    def store_width(self) -> Array:
        return self._access_width(self.output_alignment, self.gemm.bits_c)

    @cached_property
    def pipelined_stages(self) -> Array:
        """Triton does not pipeline loads that are too narrow for an asynchronous copy."""
        return self.xp.where((self.kernel == POINTER) & (self.load_width < NARROWEST_COPY_BYTES), 1, self.stages)

    @cached_property
    def has_warpgroups(self) -> Array:
        """Whether the device has, for this dtype, an instruction that four warps issue on shared memory."""
        return self.machine["gpu.instruction_rows"] >= WARPGROUP_ROWS

    @cached_property
    def instruction_side(self) -> Array:
        """The tile side that lies along the instruction's rows. A library may transpose the product."""
        return self.xp.where(self.kernel == LIBRARY, self.xp.maximum(self.m, self.n), self.m)

    @cached_property
    def uses_warpgroups(self) -> Array:
        return self.has_warpgroups & (self.instruction_side >= WARPGROUP_ROWS) & (self.warps >= WARPS_PER_GROUP)

    @cached_property
    def accumulator_registers(self) -> Array:
        """A thread's 32-bit registers that hold the C tile."""
        return ceil_div(self.xp, self.m * self.n * self.gemm.bits_acc, 32 * self.threads)

    @cached_property
    def register_limit(self) -> Array:
        """The compiler spills rather than use more than a block of this many threads can have."""
        whole_file = floor_div(self.xp, self.count("gpu.registers_per_core"), self.threads)
        return self.xp.minimum(self.count("gpu.registers_per_thread"), whole_file)

    @cached_property
    def wanted_registers(self) -> Array:
        """Per thread: the accumulators, warp-level operand fragments, and an address and mask for each pointer load."""
        xp = self.xp
        loads = self.stage_bytes / (self.load_width * self.threads)
        fragments = xp.where(self.uses_warpgroups, 0, FRAGMENTS_PER_ACCUMULATOR * self.accumulator_registers)
        predicates = xp.where(self.uses_warpgroups, 0, MASK_REGISTERS)
        per_load = REGISTERS_PER_LOAD + (self.load_width < NARROWEST_COPY_BYTES)  # such a load lands in a register
        addresses = xp.where(self.kernel == POINTER, per_load * loads + predicates, 0)
        return BASE_REGISTERS + self.accumulator_registers + as_count(xp, xp.ceil(fragments + addresses), self.m)

    @cached_property
    def registers(self) -> Array:
        return self.xp.minimum(self.wanted_registers, self.register_limit)

    @cached_property
    def spilled_registers(self) -> Array:
        return self.wanted_registers - self.registers

    @cached_property
    def shared_bytes(self) -> Array:
        """Warp-level instructions hold the current stage in registers, so Triton gives them one buffer fewer."""
        keeps_every_stage = self.uses_warpgroups | (self.kernel == LIBRARY)
        buffers = self.xp.maximum(self.pipelined_stages - self.xp.where(keeps_every_stage, 0, 1), 1)
        return self._shared_with(buffers)

    @cached_property
    def required_shared_bytes(self) -> Array:
        """The most that a compiler was seen to need, so that a config which is offered will launch.

        That is a buffer for every stage, a whole C tile to rearrange before it is stored, and a few more barriers.
        """
        xp = self.xp
        spare = SHARED_GRANULE * self.count("gpu.has_tma")
        by_triton = xp.maximum(self._shared_with(self.stages), self._output_tile) + spare
        return xp.where(self.kernel == LIBRARY, self.stages * self.stage_bytes, by_triton)

    @cached_property
    def available_shared_bytes(self) -> Array:
        return self.xp.maximum(self._shared_per_core - self.count("gpu.reserved_shared_bytes"), 0)

    @cached_property
    def per_sm(self) -> Array:
        """The blocks that run on an SM at once; 1 for a block that cannot launch, to keep its terms finite."""
        xp = self.xp
        warp_registers = self._rounded(self.registers, REGISTER_GRANULE) * self.count("gpu.threads_per_warp")
        warps = SCHEDULERS * floor_div(xp, self.count("gpu.registers_per_core"), SCHEDULERS * warp_registers)
        by_registers = floor_div(xp, warps, self.warps)
        allocated = self._rounded(self.shared_bytes, SHARED_GRANULE) + self.count("gpu.reserved_shared_bytes")
        by_shared_memory = floor_div(xp, self._shared_per_core, allocated)
        by_threads = floor_div(xp, self.count("gpu.threads_per_core"), self.threads)
        by_slots = xp.minimum(by_threads, self.count("gpu.blocks_per_core"))
        return hold(xp, xp.maximum(xp.minimum(xp.minimum(by_registers, by_shared_memory), by_slots), 1))

    def failures(self) -> list[Array]:
        """The tests of `REASONS`, in its order."""
        xp, machine = self.xp, self.machine
        odd_size = xp.logical_not(hold(xp, self._are_powers_of_two(self.m, self.n, self.k, self.warps)))
        too_shallow = (self.k < 16) | (self.k * self.input_bits < 256)
        unaligned = xp.minimum(self.input_alignment, self.output_alignment) < VECTOR_BYTES
        return [
            self.required_shared_bytes > self.available_shared_bytes,
            BASE_REGISTERS + self.accumulator_registers > self.register_limit,
            self.threads > xp.minimum(machine["gpu.threads_per_block"], machine["gpu.threads_per_core"]),
            (self.kernel != LIBRARY) & (odd_size | too_shallow),
            (self.kernel == TMA) & (machine["gpu.has_tma"] == 0),
            (self.kernel == TMA) & unaligned,
        ]

    @cached_property
    def _shared_per_core(self) -> Array:
        capacity = self.count(f"{self.machine.levels[-1]}.capacity_bytes")
        return self.xp.maximum(capacity - self.count("gpu.tensor_memory_bytes"), 0)

    @cached_property
    def _output_tile(self) -> Array:
        return whole_bytes(self.xp, self.m * self.n, self.output_bits)

    def _shared_with(self, buffers: Array) -> Array:
        """TMA adds a barrier to each buffer, and stages the C tile: over the buffers if it is converted first."""
        xp, gemm = self.xp, self.gemm
        pipeline = buffers * (self.stage_bytes + BARRIER_BYTES)
        converted = self.splits_k | (gemm.bits_c < gemm.bits_acc)
        with_tma = xp.where(converted, xp.maximum(pipeline, self._output_tile), pipeline + self._output_tile)
        return xp.where(self.kernel == TMA, with_tma, buffers * self.stage_bytes)

    def _access_width(self, alignment: Array, bits: Array) -> Array:
        """Triton vectorises pointer accesses only on rows of a multiple of 16 elements."""
        element_bytes = self.xp.maximum(bits / 8, 1)
        scalar = (self.kernel == POINTER) & (alignment < 16 * element_bytes)
        return self.xp.where(scalar, element_bytes, self.xp.minimum(alignment, VECTOR_BYTES))

    def _rounded(self, value: Array, granule: int) -> Array:
        return ceil_div(self.xp, value, granule) * granule

    def _alignment(self, elements: Array, bits: Array) -> Array:
        row_bits = (elements.astype("int64") & (8 * LINE_BYTES - 1)) * bits.astype("int64") | 8 * LINE_BYTES
        return hold(self.xp, self.xp.maximum((row_bits & -row_bits) / 8, 1))  # the lowest bit that is set

    def _are_powers_of_two(self, *sizes: Array) -> Array:
        verdict = True
        for size in sizes:
            whole = size.astype("int64")
            verdict = verdict & (whole & (whole - 1) == 0)
        return verdict
