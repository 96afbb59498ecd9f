# CMake reads this when it enables the HIP language. Our compiler links the runtime by itself, and
# this serves targets that another language's compiler links.
include("${CMAKE_CURRENT_LIST_DIR}/../hip/hip-config.cmake")
if(NOT TARGET hip-lang::device)
  foreach(name amdhip64 host device)
    add_library(hip-lang::${name} INTERFACE IMPORTED)
    target_link_libraries(hip-lang::${name} INTERFACE "${hip_ROOT_FOLDER}/lib/libamdhip64.so")
  endforeach()
endif()
set(_CMAKE_HIP_DEVICE_RUNTIME_TARGET hip-lang::device)
