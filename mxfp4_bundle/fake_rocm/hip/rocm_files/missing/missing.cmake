# Stands for a package of ROCm's that is not here. The build cannot go as it would with ROCm, so
# this tells `run`, in the form of failures.py.
set(name "${CMAKE_FIND_PACKAGE_NAME}")
set(${name}_FOUND FALSE)
set(${name}_NOT_FOUND_MESSAGE "ROCm's ${name} is not available here")
if(EXISTS "$ENV{MXFP4_BUNDLE_FAILURES}")
  file(APPEND "$ENV{MXFP4_BUNDLE_FAILURES}" "{\"is_unjudged\": true, \"diagnostics\": \"\
${${name}_NOT_FOUND_MESSAGE}; `mxfp4-bundle rocm --help` says which headers can be had\"}\n")
endif()
