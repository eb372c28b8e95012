"""In-kernel traces in the format of TileOPs: records, buffers, and the events that they hold.

The device-side packers, `tilecost.trace.triton` and `tilecost.trace.tilelang`, need those packages.
"""

from tilecost.trace.flows import flow_edges
from tilecost.trace.phases import phase_statistics
from tilecost.trace.reading import read_trace
from tilecost.trace.records import BEGIN, END, INSTANT, pack, unpack

__all__ = ["BEGIN", "END", "INSTANT", "flow_edges", "pack", "phase_statistics", "read_trace", "unpack"]
