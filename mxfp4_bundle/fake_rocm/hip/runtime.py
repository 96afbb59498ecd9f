"""The Python half of the stand-in HIP runtime. The C++ in native/ calls its parts by name."""

import atexit
import ctypes
from typing import Any, ClassVar

from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.base.locations import running_line
from mxfp4_bundle.fake_rocm.emulated_gpu import EmulatedGpu
from mxfp4_bundle.fake_rocm.hip.launches import Launches
from mxfp4_bundle.fake_rocm.hip.library import runtime_library
from mxfp4_bundle.fake_rocm.hip.memory import MemoryCalls
from mxfp4_bundle.fake_rocm.hip.modules import Modules
from mxfp4_bundle.fake_rocm.hip.ordering import Ordering
from mxfp4_bundle.fake_rocm.hip.pointers import text_at
from mxfp4_bundle.fake_rocm.hip.reporter import Reporter
from mxfp4_bundle.fake_rocm.hip.rtc import RuntimeCompiler
from mxfp4_bundle.fake_rocm.hip.status import HipError, Status
from mxfp4_bundle.fake_rocm.streams.captures import CaptureError

_Handler = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(ctypes.c_uint64), ctypes.c_int
)
_Attach = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class Runtime:
    of_this_process: ClassVar["Runtime"]

    def __init__(self, gpu: EmulatedGpu, reporter: Reporter) -> None:
        self._gpu, self._reporter = gpu, reporter
        modules = Modules(gpu, reporter)
        self._servers = {
            "module": modules,
            "launch": Launches(gpu, modules),
            "rtc": RuntimeCompiler(reporter),
            "order": Ordering(gpu),
            "memory": MemoryCalls(gpu),
        }
        self._handler = _Handler(self.serve)
        Runtime.of_this_process = self

    def load(self, as_rocms: bool = False) -> None:
        mode = ctypes.RTLD_LOCAL if as_rocms else ctypes.RTLD_GLOBAL
        library = ctypes.CDLL(str(runtime_library(as_rocms)), mode)
        self.attach(ctypes.cast(library.mxfp4_attach, ctypes.c_void_p).value or 0)

    def attach(self, address: int) -> None:
        """Serves the copy of the C++ half whose `mxfp4_attach` lies at this address."""
        _Attach(address)(self._handler)
        atexit.register(_Attach(address), None)

    def serve(self, name: bytes, arguments: Any, count: int) -> int:
        """ctypes would print an exception and carry on, so each becomes a finding."""
        method = name.decode()
        try:
            prefix, _, rest = method.partition("_")
            server, action = (
                (self._servers[prefix], rest) if prefix in self._servers else (self, method)
            )
            with self._gpu.queues.lock:
                return getattr(server, action)(*arguments[:count]) or 0
        except CaptureError as error:  # only a warning, since the caller may have expected it
            self._gpu.report("launch", str(error), running_line(), "warning")
            return error.refusal
        except HipError as error:
            if error.finding:
                self._reporter.report("launch", error.finding)
            return error.status
        except UnjudgedError as error:
            self._reporter.report("unsupported", str(error))
            return Status.NOT_SUPPORTED
        except BaseException as error:
            self._reporter.report(
                "crash", f"{type(error).__name__} in a HIP call ({method}): {error}"
            )
            return Status.OUT_OF_MEMORY if isinstance(error, MemoryError) else Status.LAUNCH_FAILURE

    def unmodelled(self, name: int) -> None:
        raise UnjudgedError(f"{text_at(name)} is not modelled")

    def exiting(self) -> None:
        self._reporter.childrens_failures()
        place = running_line()
        self._gpu.on_exit("C++ code called exit()" + f", from {place}" * bool(place))
