#include "common/detect/carry.h"
#include "cuda/block.cuh"
#include "cuda/launch.cuh"

namespace detpost::cuda {
namespace {

constexpr int kThreads = 128, kRows = kThreads / kWarp;

static_assert(sizeof(PlanSpec) + sizeof(Carried) + sizeof(Output) + sizeof(int64_t) <= 4096,
              "a kernel's arguments are limited to 4 KB");

// A warp for each row.
__global__ void __launch_bounds__(kThreads)
    carry_rows(const __grid_constant__ PlanSpec plan, const __grid_constant__ Carried carried,
               const Output out, const int64_t rows) {
  const int64_t at = int64_t(blockIdx.x) * kRows + warp_index();
  if (at < rows) carry_row(plan, carried, out, at, lane_index(), kWarp);
}

}  // namespace

void carry(const PlanSpec& plan, const Carried& carried, const Output& out, int64_t rows,
           Context& context) {
  launch(context, {dim3(divide_up(rows, kRows)), kThreads}, carry_rows, plan, carried, out, rows);
}

}  // namespace detpost::cuda
