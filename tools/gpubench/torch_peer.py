"""Time PyTorch on the shapes of our kernel benchmarks, as a peer and a ceiling.

Each product runs in a CUDA graph over copies of its weights that together are
several times the L2 cache, as ours do.
"""

from collections.abc import Callable
from functools import partial

import torch

SHAPES = [(34816, 5120), (5120, 17408), (16384, 5120), (5120, 6144)]
COPIES = 12
GROUP = 64


def microseconds(calls: list[Callable[[], object]]) -> float:
    """Return the best time of one call, over a few replays of them all."""
    calls[0]()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for call in calls:
            call()
    times = []
    for _ in range(5):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end))
    return 1000 * min(times) / len(calls)


def noise(*shape: int) -> torch.Tensor:
    return torch.randn(*shape, dtype=torch.bfloat16, device="cuda")


def int4_weights(rows: int, columns: int) -> torch.Tensor:
    codes = torch.randint(256, (rows, columns // 2), dtype=torch.uint8, device="cuda")
    return torch._convert_weight_to_int4pack(codes, 8)


def main() -> None:
    source, square = noise(1 << 30), noise(8192, 8192)
    copy = microseconds([partial(torch.empty_like(source).copy_, source)] * 4)
    product = microseconds([partial(torch.mm, square, square)] * 8)
    print(f"PyTorch {torch.__version__} on {torch.cuda.get_device_name()}")
    print(f"copy {2 * source.nbytes / copy / 1e3:.0f} GB/s")
    print(f"BF16 product {2 * 8192**3 / product / 1e6:.0f} TFLOP/s")
    for rows, columns in SHAPES:
        dense = [noise(rows, columns) for _ in range(COPIES)]
        packed = [int4_weights(rows, columns) for _ in range(COPIES)]
        scales = noise(columns // GROUP, rows, 2)
        for tokens in (1, 4, 16, 4096):
            x = noise(tokens, columns)
            bf16 = microseconds([partial(torch.mm, x, w.T) for w in dense])
            line = f"{rows}x{columns} T={tokens}: BF16 {bf16:.1f} us"
            if tokens <= 16:
                multiply = partial(torch._weight_int4pack_mm, x)
                int4 = microseconds(
                    [partial(multiply, w, GROUP, scales) for w in packed]
                )
                line += f", int4 {int4:.1f} us"
            print(line)


if __name__ == "__main__":
    main()
