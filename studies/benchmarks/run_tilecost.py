"""tilecost's least DRAM traffic with one buffer and one MAC, in a process of its own as the peers have."""

from functools import cache

from _runner import serve

# With one buffer, traffic depends only on the innermost loop that repeats, so three orders lose nothing.
ORDERS = ["mnk", "mkn", "nkm"]


def machine(buffer_bytes):
    from tilecost.machine.spec import Hardware, Level, MatrixArray

    return Hardware(
        format=1,
        name="one-buffer",
        clock_hz=1e9,
        array=MatrixArray(rows=1, columns=1, macs_per_cycle={"int8": 1}, dataflows=("os",)),
        levels={
            "dram": Level(bandwidth_bytes_per_second=1e9),
            "buffer": Level(bandwidth_bytes_per_second=1e9, capacity_bytes=buffer_bytes, buffers=1),
        },
    )


@cache
def divisors(side, width=0):
    """In rising order, with the last repeated to fill `width`."""
    found = [tile for tile in range(1, side + 1) if side % tile == 0]
    return found + [side] * (width - len(found))


def search(shapes, buffer_bytes, *, sides=None, divisor_width=None, **options):
    """Over the default space, or over one list of `sides` for all GEMMs, or over each GEMM's own divisors."""
    import xarray as xr

    import tilecost as tc

    columns = dict(zip("mnk", zip(*shapes, strict=True), strict=True))
    space = {"reuse": "carry", "buffer_order": ORDERS} if sides or divisor_width else {}
    for name, column in columns.items():
        if divisor_width:
            tiles = [divisors(side, divisor_width) for side in column]
            space[f"buffer_{name}"] = xr.DataArray(tiles, dims=("gemm", f"divisor_{name}"))
        elif sides:
            space[f"buffer_{name}"] = sides
    gemms = tc.gemms(**columns, dtype="int8", dtype_c="int8", dtype_acc="int8")
    return tc.optimize(gemms, machine(buffer_bytes), space=space, objective="dram_bytes", progress=False, **options)


def solve(shapes, **settings):
    return {"dram_bytes": search(shapes, **settings).dram_bytes.values.tolist()}


if __name__ == "__main__":
    serve(solve)
