// Launching kernels on the caller's stream, with errors as exceptions.
#pragma once

#include <cuda_runtime.h>

#include "common/portable.h"
#include "cuda/runtime.h"

namespace detpost::cuda {

void check(cudaError_t status);

struct Grid {
  dim3 blocks;
  int threads;
  bool cooperative = false;  // all blocks run at once, as many as fit, and may wait for each other
  size_t shared_bytes = 0;
};

template <class... Parameters, class... Arguments>
void launch(const Context& context, Grid grid, void (*kernel)(Parameters...),
            const Arguments&... arguments) {
  if (context.outgrown()) return;
  cudaLaunchAttribute cooperative = {};
  cooperative.id = cudaLaunchAttributeCooperative;
  cooperative.val.cooperative = 1;
  cudaLaunchConfig_t config = {};
  config.gridDim = grid.blocks;
  config.blockDim = dim3(grid.threads);
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = static_cast<cudaStream_t>(context.stream);
  config.attrs = &cooperative;
  config.numAttrs = grid.cooperative;
  cudaError_t status = cudaLaunchKernelEx(&config, kernel, arguments...);
  // A green context or MPS leaves fewer multiprocessors than the device reports.
  while (status == cudaErrorCooperativeLaunchTooLarge && config.gridDim.x > 1) {
    cudaGetLastError();
    config.gridDim.x /= 2;
    status = cudaLaunchKernelEx(&config, kernel, arguments...);
  }
  check(status);
}

}  // namespace detpost::cuda
