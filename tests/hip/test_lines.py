from mxfp4_bundle.fake_rocm.hip.lines import LineMatcher

PYTHON = '''\
SECOND = r"""__global__ void second(int* to) {
  *to += 1;
}"""
FIRST = f"""
__global__ void first(int* to) {{
  *to += 1;
  to[{INDEX}] = threadIdx.x;
  asm("s_nop 0\\\\n");
}}
"""
'''
COMPILED = """\
#include <torch/types.h>
__global__ void first(int* to) {
  *to += 1;
  to[1234] = threadIdx.x;
  asm("s_nop 0\\n");
}
__global__ void second(int* to) {
  *to += 1;
}"""


def test_repeated_rewritten_and_added_lines():
    matcher = LineMatcher(PYTHON, COMPILED)
    lines = [matcher.python_line(line) for line in range(1, 11)]
    assert lines == [None, 5, 6, 7, 8, 9, 1, 2, 3, None]
