"""The block that nvidia-matmul-heuristics picks for each bf16 GEMM on an H200, with each of its targets and modes."""

import os
from itertools import product

from _runner import serve
from gpu_heuristics import PEER_MODES, PEER_TARGETS

OPENED = []  # version 0.1.0.27 crashes in its destructor, so these stay until the process ends


def solve(shapes):
    import nvMatmulHeuristics as peer

    blocks, layout = {}, peer.NvMatmulHeuristicsMatmulLayout.TN_ROW_MAJOR
    for (mode, flag), target in product(PEER_MODES.items(), PEER_TARGETS):
        settings = {"precision": "TST", "flags": peer.NvMatmulHeuristicsFlags[flag]}
        OPENED.append(tuner := peer.NvMatmulHeuristicsInterface(peer.NvMatmulHeuristicsTarget[target], **settings))
        gpu = tuner.createHardwareDescriptor()
        tuner.setHardwarePredefinedGpu(gpu, peer.NvMatmulHeuristicsNvidiaGpu.H200_SXM)
        tuner.loadInternalDiscoverySet(layout, gpu)
        picks = [tuner.get_with_mnk(*shape, layout, 1, gpu)[0]["kernel"] for shape in shapes]
        blocks[f"{target}, by {mode}"] = [[pick.cta_tile_m, pick.cta_tile_n, pick.cta_tile_k] for pick in picks]
    return {"blocks": blocks}


if __name__ == "__main__":
    serve(solve)
    os._exit(0)
