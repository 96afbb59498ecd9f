"""Points Triton at the emulator, once a submission imports it."""

import functools
import inspect
import linecache
import math
import re
import sys
import traceback
from collections.abc import Callable
from typing import Any

from mxfp4_bundle.base import locations, scratch
from mxfp4_bundle.base.cache import digest, lent
from mxfp4_bundle.base.errors import UnjudgedError
from mxfp4_bundle.base.locations import running_line, users_lines
from mxfp4_bundle.base.shortage import shortage_behind
from mxfp4_bundle.fake_rocm import patching, private
from mxfp4_bundle.fake_rocm.emulated_gpu import EmulatedGpu
from mxfp4_bundle.toolchain.compiler import RUNNERS_TRITON

_ADVICE = f"try again with triton=={RUNNERS_TRITON}.0"
_REMOVED_SINCE = re.compile("Block pointers|boundary_check|padding_option|thread_barrier")
# A name, an option or a piece of Python that it lacks, or code that its own back end cannot lower.
_NOT_IN_THIS_RELEASE = re.compile(
    r"(module 'triton[\w.]*'|'(tensor|dtype|\w+_type)' object) has no attribute"
    "|unexpected keyword argument|specified but unrecognised|unsupported AST node"
    f"|PassManager::run failed|{_REMOVED_SINCE.pattern}"
)


def install(gpu: EmulatedGpu) -> None:
    patching.after_import("triton", lambda triton: _adapt(gpu))


def note_version(gpu: EmulatedGpu) -> None:
    """For a case that went wrong: another Triton accepts other code, and compiles it otherwise."""
    if version := _other_version():
        gpu.note(
            f"this is Triton {version} and the runner has {RUNNERS_TRITON}; "
            f"if the fault may lie in the difference, {_ADVICE}"
        )


def misfit(error: BaseException) -> str | None:
    """In words, if the error may only mean that the code was written for another release."""
    while error.__cause__:
        error = error.__cause__
    frames, owner = traceback.extract_tb(error.__traceback__), getattr(error, "obj", None)
    names = (getattr(error, "name", ""), getattr(owner, "__name__", ""), type(owner).__module__)
    lacks_a_name = isinstance(error, ImportError | AttributeError) and any(
        str(name).partition(".")[0] == "triton" for name in names
    )
    cause = getattr(error, "error_message", None) or str(error)
    is_raised_there = bool(frames) and "-packages/triton/" in frames[-1].filename
    if not (lacks_a_name or (is_raised_there and _NOT_IN_THIS_RELEASE.search(cause))):
        return None
    return (
        f"Triton {_version()} does not accept the code, which may be written for another release: "
        f"{cause[:3000]}"
    )


def _version() -> str:
    return getattr(sys.modules.get("triton"), "__version__", "")


def _other_version() -> str:
    return "" if _version().startswith(f"{RUNNERS_TRITON}.") else _version()


def _adapt(gpu: EmulatedGpu) -> None:
    import triton

    if tuple(map(int, triton.__version__.split(".")[:2])) < (3, 6):
        gpu.refuse(f"Triton {triton.__version__} is too old; install {RUNNERS_TRITON} or newer")
    from mxfp4_bundle.fake_rocm.triton_driver import Driver

    driver = Driver(gpu)
    patching.replace(triton.runtime.driver, **{private.TRITON_DEFAULT_DRIVER: driver})
    triton.runtime.driver.set_active(driver)
    triton.knobs.cache.dir = str(lent("triton", [triton.__version__]))

    @patching.around(triton.compiler.ASTSource, "hash")
    def hash_with_file(original: Any, source: Any) -> str:
        """Triton's keys leave out the file's name, which its line tables hold."""
        return digest([original(source), scratch.lasting_name(source.fn.fn.__code__.co_filename)])

    @patching.around(triton.compiler.CompiledKernel, private.TRITON_LOAD)
    def load(original: Any, kernel: Any) -> None:
        if "amdgcn" in kernel.asm:
            driver.assembly[kernel.asm["hsaco"]] = kernel.asm["amdgcn"]
        try:
            original(kernel)
        except UnjudgedError as error:
            gpu.refuse(str(error))

    @patching.around(triton.JITFunction, private.TRITON_COMPILE)
    def compile_kernel(original: Any, function: Any, *args: Any, **kwargs: Any) -> Any:
        """Reports a failure at once, since many files swallow it and fall back."""
        try:
            with scratch.compiling():
                return original(function, *args, **kwargs)
        except (UnjudgedError, triton.compiler.errors.CompileTimeAssertionFailure):
            raise  # an assertion is how a kernel turns down one of autotune's configurations
        except Exception as error:
            if shortage := shortage_behind(error):
                gpu.refuse(shortage)
            cause, where = _explain(error, function.fn.__code__.co_filename)
            message = f"Triton did not compile {function.__name__}: {cause}"
            if _other_version() and _REMOVED_SINCE.search(cause):
                gpu.refuse(f"{message}; the runner's Triton has this, so {_ADVICE}")
            if gpu.runs_a_program and (reason := misfit(error)):
                gpu.note(reason)  # unless the program catches it, it is then unjudged
            else:
                gpu.report("crash", message, where, severity="warning")
                note_version(gpu)
            raise

    _allow_spare_colons(triton.language.tensor)
    _adapt_autotuner(gpu, triton.runtime.Autotuner)
    if gpu.stopwatch.is_estimated:
        for name in ("do_bench", "do_bench_cudagraph"):
            patching.around(triton.testing, name)(_bench_briefly)


def _explain(error: BaseException, kernels_file: str) -> tuple[str, str]:
    """The innermost cause of a failed compile, and its innermost line in a file that is known."""
    files = {file for file, _ in users_lines()} | {kernels_file}
    lines = {file: [text.strip() for text in linecache.getlines(file)] for file in files}
    where, cause = running_line(), str(error)
    link: Any = error
    while link:
        cause = getattr(link, "error_message", str(link)) or cause
        # A CompilationError counts lines from its function's `def`.
        heading = (getattr(link, "src", None) or "").partition("\n")[0].strip()
        for file, texts in lines.items():
            if heading and heading in texts:
                line = texts.index(heading) + getattr(link.node, "lineno", 1)
                where = locations.where(file, line)
        link = link.__cause__
    return cause[:3000], where


def _allow_spare_colons(tensor: Any) -> None:
    """The runner's Triton takes `scalar[None, :]`, and aiter relies on it. Later ones do not."""
    original = tensor.__getitem__

    @functools.wraps(original)
    def index(value: Any, slices: Any, _semantic: Any = None) -> Any:
        try:
            return original(value, slices, _semantic=_semantic)
        except ValueError as error:
            if "too many indices" not in str(error):
                raise
        for axis, each in enumerate(getattr(slices, "values", [slices])):
            if getattr(each, "value", each) is None:
                value = _semantic.expand_dims(value, axis)
        return value

    patching.replace(tensor, __getitem__=index)


def _bench_briefly(bench: Any, *args: Any, **kwargs: Any) -> Any:
    """To fill 100 estimated ms would take thousands of launches, all with the same estimate."""
    call = inspect.signature(bench).bind(*args, **kwargs)
    call.apply_defaults()
    call.arguments.update({name: 0 for name in ("warmup", "rep") if name in call.arguments})
    return bench(*call.args, **call.kwargs)


def _adapt_autotuner(gpu: EmulatedGpu, autotuner: type) -> None:
    """Each configuration runs once, between Triton's own hooks: a kernel that accumulates without
    `reset_to_zero` is as wrong here as on a GPU."""

    def run_once(call: Callable[[], None], **options: Any) -> list[float]:
        return [gpu.stopwatch.trial(call)] * 3

    @patching.around(autotuner, private.TRITON_AUTOTUNE_TRIAL)
    def try_config(original: Any, tuner: Any, *args: Any, **kwargs: Any) -> list[float]:
        times = [math.inf] * 3
        if not (tuner.tried and gpu.is_quick):
            times = original(tuner, *args, **kwargs)
            tuner.tried += math.isfinite(times[0])
        return times

    @patching.around(autotuner, "run")
    def run(original: Any, tuner: Any, *args: Any, **kwargs: Any) -> Any:
        tuner.do_bench, tuner.cache_results, tuner.tried = run_once, False, 0
        kernel = original(tuner, *args, **kwargs)
        if tuner.tried:
            chosen = ", ".join(f"{k}={v}" for k, v in tuner.best_config.all_kwargs().items())
            how = "with no timer to choose by, its result is that of the first"
            if gpu.stopwatch.is_estimated:
                how = "chose the one with the least estimated time"
            gpu.note(
                f"{'quick mode: ' * gpu.is_quick}{tuner.base_fn.__name__} ran with {tuner.tried} "
                f"of its {len(tuner.configs)} configurations, and {how}: {chosen}"
            )
        return kernel
