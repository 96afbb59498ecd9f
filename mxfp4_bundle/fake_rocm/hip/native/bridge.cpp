// Finds the runtime's Python side. A program that has no Python gets one inside its own process,
// because the emulator must share its addresses. See backends/embedded.py.

#include "bridge.hpp"

#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <clocale>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string>

extern "C" void mxfp4_attach(Handler);

namespace {

std::atomic<Handler> handler = nullptr;
std::atomic<pid_t> attached_in = 0;

template <class Result, class... Arguments>
Result call(const char* name, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_DEFAULT, name))(arguments...);
}

// Tells `run` too, in the form of failures.py, so that the program is not judged.
void give_up(const char* cause) {
  std::fprintf(stderr, "gfx950: this process has no GPU: %s\n", cause);
  const char* name = std::getenv("MXFP4_BUNDLE_FAILURES");
  if (FILE* log = name ? std::fopen(name, "a") : nullptr) {
    std::fprintf(log, "{\"diagnostics\": \"a process had no GPU: %s\", \"is_unjudged\": true}\n",
                 cause);
    std::fclose(log);
  } else if (!dlsym(RTLD_DEFAULT, "Py_IsInitialized")) {
    std::_Exit(3);  // a program that checks no status would seem to succeed
  }
}

void join_program() {
  const char *python = std::getenv("MXFP4_BUNDLE_PYTHON"),
             *library = std::getenv("MXFP4_BUNDLE_LIBPYTHON");
  if (!python || !library || !std::getenv("MXFP4_BUNDLE_PROGRAM"))
    return give_up("it was built for the emulator, and works only under `mxfp4-bundle run`");
  const bool has_python = dlsym(RTLD_DEFAULT, "Py_IsInitialized") && call<int>("Py_IsInitialized");
  // Python takes both of these for itself as it starts.
  struct sigaction on_interrupt;
  sigaction(SIGINT, nullptr, &on_interrupt);
  const std::string characters = std::setlocale(LC_CTYPE, nullptr);
  if (!has_python) {
    if (!dlopen(library, RTLD_NOW | RTLD_GLOBAL))
      return give_up("it needs Python's shared library; on Debian, that comes with python3-dev");
    call<void>("Py_SetProgramName", call<wchar_t*>("Py_DecodeLocale", python, nullptr));
    call<void>("Py_InitializeEx", 0);
    call<void*>("PyEval_SaveThread");
  }
  const std::string code = "__import__('mxfp4_bundle.backends.embedded', fromlist='_').start(" +
                           std::to_string(uintptr_t(&mxfp4_attach)) + ", " +
                           std::to_string(!has_python) + ")";
  const int state = call<int>("PyGILState_Ensure");
  const int has_failed = call<int>("PyRun_SimpleString", code.c_str());
  call<void>("PyGILState_Release", state);
  sigaction(SIGINT, &on_interrupt, nullptr);
  std::setlocale(LC_CTYPE, characters.c_str());
  if (has_failed) give_up("its Python could not start the emulator");
}

}  // namespace

Handler python_side() {
  static std::once_flag once;
  if (!attached_in) std::call_once(once, join_program);
  return handler;
}

extern "C" {

void mxfp4_attach(Handler serve) {
  attached_in = getpid();
  // A Python that ends detaches first, so only an exit from C++ gets through.
  if ((handler = serve)) std::atexit([] { python("exiting"); });
}

// These skip the exit handlers, and so would lose what the host has done since its last call. A
// signal handler that interrupted a call, or a child of vfork, must not enter Python.
void _exit(int status) {
  if (attached_in == getpid() && !calls_under_way) python("exiting");
  for (;;) syscall(SYS_exit_group, status);
}
void _Exit(int status) noexcept { _exit(status); }

int mxfp4_unmodelled(const char* name) { return python("unmodelled", name); }

}  // extern "C"
