"""torch.utils.cpp_extension.load_inline and load, as torch 2.10 runs them on ROCm."""

import contextlib
import importlib.util
import io
import os
import shlex
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from mxfp4_bundle.base.cache import cached, digest
from mxfp4_bundle.base.findings import Finding
from mxfp4_bundle.fake_rocm import patching
from mxfp4_bundle.fake_rocm.hip import torch_cpp
from mxfp4_bundle.fake_rocm.hip.failures import ROCM_SYMBOL, BuildFailure
from mxfp4_bundle.fake_rocm.hip.flags import architectures
from mxfp4_bundle.fake_rocm.hip.library import HIP_VERSION, runtime_library
from mxfp4_bundle.fake_rocm.hip.reporter import Reporter
from mxfp4_bundle.fake_rocm.hip.units import TranslationUnit, compile_units, link
from mxfp4_bundle.toolchain.hip_command import header_flags, toolchain_key

Texts = str | Sequence[str] | None

COMMON_FLAGS = ("-DTORCH_API_INCLUDE_EXTENSION_H", "-fPIC", "-std=c++17")
HIP_FLAGS = (
    *(
        "-DWITH_HIP",
        "-D__HIP_PLATFORM_AMD__=1",
        "-DUSE_ROCM=1",
        "-DHIPBLAS_V2",
        "-DCUDA_HAS_FP16=1",
    ),
    *("-D__HIP_NO_HALF_OPERATORS__=1", "-D__HIP_NO_HALF_CONVERSIONS__=1"),
    "-DHIP_ENABLE_WARP_SYNC_BUILTINS=1",
)


class BuildError(RuntimeError):
    """What torch raises for a failed build, with the finding that has been reported for it."""

    def __init__(self, message: str, finding: Finding) -> None:
        super().__init__(message)
        self.finding = finding


def adapt(cpp_extension: ModuleType, reporter: Reporter) -> None:
    # What is built for the emulator must never be taken for a GPU's build, or for another's.
    root = os.environ.get("TORCH_EXTENSIONS_DIR") or cpp_extension.get_default_build_root()
    own = f"emulated-{digest([toolchain_key(), runtime_library()])[:12]}"
    os.environ["TORCH_EXTENSIONS_DIR"] = root if root.endswith(own) else os.path.join(root, own)
    builder = ExtensionBuilder(reporter)
    patching.replace(
        cpp_extension,
        load_inline=builder.load_inline,
        load=builder.load,
        # With these, torch's own CUDAExtension and BuildExtension drive the stand-in hipcc.
        ROCM_HOME=os.environ["ROCM_PATH"],
        HIP_HOME=os.environ["ROCM_PATH"],
        ROCM_VERSION=tuple(map(int, HIP_VERSION.split(".")[:2])),
        IS_HIP_EXTENSION=True,
        CUDA_HOME=None,
    )

    @patching.around(cpp_extension, "include_paths")
    def include_paths(original: Any, *args: Any, **named: Any) -> list[str]:
        return [*map(str, torch_cpp.gpu_headers()), *original(*args, **named)]


class ExtensionBuilder:
    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._versions: dict[str, list[str]] = {}

    def load_inline(
        self,
        name: str,
        cpp_sources: Texts,
        cuda_sources: Texts = None,
        sycl_sources: Texts = None,
        functions: Texts | dict[str, str] = None,
        extra_cflags: Texts = None,
        extra_cuda_cflags: Texts = None,
        extra_sycl_cflags: Texts = None,
        extra_ldflags: Texts = None,
        extra_include_paths: Texts = None,
        build_directory: str | None = None,
        verbose: bool = False,
        with_cuda: bool | None = None,
        with_sycl: bool | None = None,
        is_python_module: bool = True,
        with_pytorch_error_handling: bool = True,
        keep_intermediates: bool = True,
        use_pch: bool = False,
        no_implicit_headers: bool = False,
    ) -> Any:
        cpp, cuda = _listed(cpp_sources), _listed(cuda_sources or None)
        if not no_implicit_headers:
            cpp[:0] = _includes("torch/extension.h")
            cuda[:0] = _includes("torch/types.h", "cuda.h", "cuda_runtime.h") if cuda else []
        if functions is not None:
            cpp += _bindings(functions, with_pytorch_error_handling)
        files = {"main.cpp": "\n".join(cpp)} | ({"cuda.cu": "\n".join(cuda)} if cuda else {})
        if build_directory:
            for file, text in files.items():
                Path(build_directory, file).write_text(text, encoding="utf-8")
            files = {os.path.join(build_directory, file): text for file, text in files.items()}
        flags = extra_cflags, extra_cuda_cflags, extra_ldflags, extra_include_paths
        return self._build(name, files, *flags, build_directory, with_cuda, is_python_module)

    def load(
        self,
        name: str,
        sources: Texts,
        extra_cflags: Texts = None,
        extra_cuda_cflags: Texts = None,
        extra_sycl_cflags: Texts = None,
        extra_ldflags: Texts = None,
        extra_include_paths: Texts = None,
        build_directory: str | None = None,
        verbose: bool = False,
        with_cuda: bool | None = None,
        with_sycl: bool | None = None,
        is_python_module: bool = True,
        is_standalone: bool = False,
        keep_intermediates: bool = True,
    ) -> Any:
        if is_standalone:
            with self._reporting(name):
                raise BuildFailure("load(is_standalone=True) is not modelled", True)
        files = {os.path.abspath(path): Path(path).read_text("utf-8") for path in _listed(sources)}
        flags = extra_cflags, extra_cuda_cflags, extra_ldflags, extra_include_paths
        return self._build(name, files, *flags, build_directory, with_cuda, is_python_module)

    def _build(
        self,
        name: str,
        files: dict[str, str],
        cflags: Texts,
        cuda_cflags: Texts,
        ldflags: Texts,
        include_paths: Texts,
        build_directory: str | None,
        with_cuda: bool | None,
        is_python_module: bool,
    ) -> Any:
        name = self._versioned(name, digest([files, cflags, cuda_cflags, ldflags, include_paths]))
        if with_cuda is None:
            with_cuda = any(map(_is_hip_file, files))
        host = [f"-DTORCH_EXTENSION_NAME={name}", *COMMON_FLAGS, *_words(cflags)]
        host += [f"-I{path}" for path in _listed(include_paths)]
        hip = [*host, *HIP_FLAGS, *([] if architectures(host) else _chosen_architectures())]
        hip += _words(cuda_cflags)

        with self._reporting(name):
            units = []
            for path, text in files.items():
                is_hip = with_cuda and _is_hip_file(path)
                # With hipcc's language flags, plain C++ shares its precompiled header.
                flags = hip if is_hip else [*host, *header_flags(hip)]
                if text.strip():
                    source = hipified(Path(path).suffix, text) if with_cuda else text
                    units.append(TranslationUnit(path, source, flags, is_hip))
            uses_torch = any(unit.uses_torch for unit in units)
            library = link(name, compile_units(units), _words(ldflags), uses_torch)
        if build_directory:
            library = _copy_into(library, Path(build_directory))
        return self._load(name, library, is_python_module)

    def _versioned(self, name: str, inputs: str) -> str:
        """As in torch, other sources under a name already loaded become `name_v1`."""
        seen = self._versions.setdefault(name, [])
        if inputs not in seen[-1:]:
            seen.append(inputs)
        return name if len(seen) == 1 else f"{name}_v{len(seen) - 1}"

    def _load(self, name: str, library: Path, is_python_module: bool) -> Any:
        import torch

        try:
            if not is_python_module:
                torch.ops.load_library(str(library))
                return str(library)
            spec = importlib.util.spec_from_file_location(name, library)
            assert spec and spec.loader
            module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            return module
        except (ImportError, OSError) as error:
            cause = str(error.__cause__ or error).replace(f"{library.parent}/", "")
            self._reporter.failed_build(BuildFailure(cause, bool(ROCM_SYMBOL.search(cause))))
            raise

    @contextlib.contextmanager
    def _reporting(self, name: str) -> Iterator[None]:
        try:
            yield
        except BuildFailure as failure:
            diagnostics, finding = self._reporter.failed_build(failure)
            raise BuildError(f"Error building extension '{name}': {diagnostics}", finding) from None


def hipified(suffix: str, text: str) -> str:
    """What torch's own hipify makes of a source file."""

    def build(folder: Path) -> None:
        from torch.utils.hipify import hipify_python

        source = folder / f"source{suffix}"
        source.write_text(text, encoding="utf-8")
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            results = hipify_python.hipify(
                project_directory=str(folder),
                output_directory=str(folder),
                extra_files=[str(source)],
                show_progress=False,
                is_pytorch_extension=True,
                hipify_extra_files_only=True,
            )
        result = Path(results[str(source)].hipified_path or source).read_text(encoding="utf-8")
        result = result.removeprefix(hipify_python.HIPIFY_C_BREADCRUMB)
        (folder / "result").write_text(result, encoding="utf-8")

    folder = cached("hipify", [torch_cpp.version(), suffix, text], build)
    return (folder / "result").read_text(encoding="utf-8")


def _bindings(functions: Texts | dict[str, str], translate_errors: bool) -> list[str]:
    if not isinstance(functions, str | list | dict):
        raise ValueError(f"Expected 'functions' to be a list or dict, but was {type(functions)}")
    docs = functions if isinstance(functions, dict) else {name: name for name in _listed(functions)}
    wrapper = "torch::wrap_pybind_function" if translate_errors else ""
    definitions = (f'm.def("{name}", {wrapper}({name}), "{doc}");' for name, doc in docs.items())
    return ["PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {", *definitions, "}"]


def _chosen_architectures() -> list[str]:
    names = os.environ.get("PYTORCH_ROCM_ARCH", "").replace(";", " ").split()
    return [f"--offload-arch={name}" for name in names]


def _copy_into(library: Path, folder: Path) -> Path:
    (folder / library.name).unlink(missing_ok=True)  # a loaded library must not be overwritten
    return Path(shutil.copy(library, folder))


def _includes(*headers: str) -> list[str]:
    return [f"#include <{header}>" for header in headers]


def _is_hip_file(path: str) -> bool:
    return path.endswith((".cu", ".cuh", ".hip"))


def _listed(texts: Texts) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts or ())


def _words(flags: Texts) -> list[str]:
    """torch joins its flags with spaces and hands them to a shell."""
    return shlex.split(" ".join(_listed(flags)))
