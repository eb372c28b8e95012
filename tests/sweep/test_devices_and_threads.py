"""Several local devices share a sweep, and several threads may call at once."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import jax

import tilecost as tc
from scaling import GEMMS, TILES, Toy, assert_same

ON_FOUR_DEVICES = """
import json

import jax
import numpy as np
import xarray as xr

jax.config.update("jax_num_cpu_devices", 4)

import tilecost as tc
from scaling import Toy

used, fetch = set(), jax.device_get

def device_get(arrays):
    used.update(device.id for array in jax.tree.leaves(arrays) for device in array.devices())
    return fetch(arrays)

jax.device_get = device_get
table, devices = tc.gemms(np.arange(1, 8001), 2**33 + 1, 64), []
for sweep in (tc.optimize, tc.evaluate):
    options = {"model": Toy(), "space": {"tile": range(1, 9)}}
    shared, alone = (sweep(table, "tpu-v5e", backend=backend, **options) for backend in ("jax", "numpy"))
    xr.testing.assert_allclose(shared, alone, rtol=1e-14, atol=0)
    devices.append(sorted(used))
    used.clear()
print(json.dumps(devices))
"""


def test_every_virtual_device_gets_work_and_results_are_equal():
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "JAX_PLATFORMS": "cpu"}
    run = subprocess.run([sys.executable, "-c", ON_FOUR_DEVICES], capture_output=True, text=True, env=environment)
    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout) == [[0, 1, 2, 3]] * 2


def test_calls_from_several_threads_are_safe():
    wide = {"model": Toy(), "objective": "tiles", "space": {"tile": [2**33 + 1, 2**33], "split": [2**30 + 1, 2**30]}}
    calls = [
        *(lambda m=m: tc.optimize(tc.gemms(2**40 + m, 8, 8), "tpu-v5e", **wide) for m in range(3)),
        *(lambda n=n: tc.optimize(GEMMS, "tpu-v5e", model=Toy(), vary={"cores": [n, 99 * n]}) for n in (1, 5)),
        lambda: tc.optimize(GEMMS, "tpu-v5e", space=TILES, top=3, backend="numpy"),
        lambda: tc.optimize(GEMMS, "h100-sxm", model="gpu", backend="numpy"),
        lambda: tc.evaluate(GEMMS, "tpu-v5e", space=TILES),
    ]
    start = Barrier(len(calls))

    def repeated(call):
        start.wait()  # so that the first calls also compile side by side
        results = [call() for _ in range(3)]
        assert not jax.config.jax_enable_x64
        return results

    with ThreadPoolExecutor(len(calls)) as pool:
        together = list(pool.map(repeated, calls))
    for call, results in zip(calls, together, strict=True):
        expected = call()
        for result in results:
            assert_same(result, expected)
    assert {best["split"].item() for best in together[0]} == {2**30}
