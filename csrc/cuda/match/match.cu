// A block takes an image, and a thread one of its classes.
#include "cuda/launch.cuh"
#include "cuda/match/match.h"

namespace detpost::cuda {
namespace {

constexpr int kThreads = 64;

template <class G>
__global__ void __launch_bounds__(kThreads) match_images(const BoxMatching job) {
  const int64_t* offsets = job.detections.offsets + blockIdx.x;
  for (int64_t row = offsets[0] + threadIdx.x; row < offsets[1]; row += kThreads) {
    match_class_of<G>(job, blockIdx.x, row);
  }
}

template <class T>
void send(Context& context, const T*& array, int64_t count) {
  if (count) array = static_cast<const T*>(on_device(context, array, count * sizeof(T)));
}

template <class T>
void fetch(const Context& context, T* to_host, const T* from_device, int64_t count) {
  download(context, to_host, from_device, count * sizeof(T));
}

}  // namespace

void match(const BoxMatching& on_host, Context& context) {
  const int64_t images = on_host.image_count;
  const int64_t rows = on_host.detections.offsets[images];
  const int64_t objects = on_host.objects.offsets[images];
  if (rows == 0) return;
  BoxMatching job = on_host;
  const auto send_side = [&](MatchRows& side, const double*& boxes, int64_t count) {
    send(context, side.offsets, images + 1);
    send(context, side.classes, count);
    send(context, side.flags, count);
    send(context, boxes, count * job.boxes.columns);
  };
  send_side(job.detections, job.boxes.detections, rows);
  send_side(job.objects, job.boxes.objects, objects);
  job.outputs = {context.take<Lanes>(rows), context.take<Lanes>(rows), context.take<int32_t>(rows),
                 context.take<int32_t>(rows)};
  job.states = context.take<ObjectState>(objects);
  job.candidates = context.take<MatchCandidate>(objects);
  job.members = context.take<int32_t>(objects);

  job.boxes.with_geometry([&](auto geometry) {
    launch(context, {dim3(images), kThreads}, match_images<decltype(geometry)>, job);
  });
  fetch(context, on_host.outputs.true_positive, job.outputs.true_positive, rows);
  fetch(context, on_host.outputs.ignored, job.outputs.ignored, rows);
  fetch(context, on_host.outputs.object, job.outputs.object, rows);
  fetch(context, on_host.outputs.place, job.outputs.place, rows);
}

}  // namespace detpost::cuda
