"""What the stock aiter path takes, by AMD's own measurements."""

from pathlib import Path

from mxfp4_bundle.fake_rocm.aiter_tables import Size, fastest

STOCK_PATH = Path(__file__).with_name("stock_path.py")

# AMD's tables leave out quantizing A. It takes a launch, which moves 2.5 bytes for each element.
_QUANTIZER_US, _QUANTIZER_BYTES_PER_US = 3.9, 5e6


def measured_us(tables: tuple[Path, ...]) -> dict[Size, float]:
    """For each shape in aiter's tuned-GEMM tables, its time and the quantizer's."""
    return {
        size: row.measured_us + _QUANTIZER_US + 2.5 * row.m * row.k / _QUANTIZER_BYTES_PER_US
        for size, row in fastest(tables).items()
    }
