# The architectures of this machine's GPUs, each with machine code and PTX. Empty if it has none,
# or one that this nvcc does not know. CMake's own `native` adds no PTX, and fails where the driver
# lists a GPU that CUDA cannot open, as on a login node or with CUDA_VISIBLE_DEVICES empty.
function(local_architectures nvcc result)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
    OUTPUT_VARIABLE listed RESULT_VARIABLE failed ERROR_QUIET TIMEOUT 30)
  execute_process(COMMAND "${nvcc}" --list-gpu-arch OUTPUT_VARIABLE known ERROR_QUIET)
  string(REGEX MATCHALL "[0-9]+\\.[0-9]" local "${listed}")
  list(TRANSFORM local REPLACE "\\." "")
  list(REMOVE_DUPLICATES local)
  set(${result} "" PARENT_SCOPE)
  foreach(architecture IN LISTS local)
    if(failed OR architecture LESS 70 OR NOT known MATCHES "compute_${architecture}\n")
      return()
    endif()
  endforeach()
  set(${result} ${local} PARENT_SCOPE)
endfunction()
