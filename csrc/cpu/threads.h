// Threads live for one loop only, so a fork or a second caller never meets a pool.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>
#include <system_error>
#include <thread>
#include <vector>

namespace detpost::cpu {

// How many threads are worth starting for `tasks` that take about `nanoseconds` in all.
inline int threads_for(int limit, int64_t tasks, double nanoseconds) {
  constexpr double kWorthAThread = 150e3;  // several times what starting and joining one takes
  return int(std::max(1.0, std::min({double(limit), double(tasks), nanoseconds / kWorthAThread})));
}

// Calls `work(task, worker)` for every task. The calling thread is worker 0.
template <class Work>
void parallel_for(int64_t tasks, int workers, Work&& work) {
  if (workers <= 1) {
    for (int64_t task = 0; task < tasks; ++task) work(task, 0);
    return;
  }
  const int64_t batch = std::max<int64_t>(1, tasks / (64 * workers));
  std::atomic<int64_t> next{0};
  std::vector<std::exception_ptr> failures(workers);
  auto run = [&](int worker) {
    try {
      for (int64_t first; (first = next.fetch_add(batch)) < tasks;) {
        for (int64_t task = first; task < std::min(tasks, first + batch); ++task)
          work(task, worker);
      }
    } catch (...) {
      failures[worker] = std::current_exception();
      next = tasks;
    }
  };
  std::vector<std::thread> started;
  started.reserve(workers);
  try {
    for (int worker = 1; worker < workers; ++worker) started.emplace_back(run, worker);
  } catch (const std::system_error&) {  // the threads that did start do all the work
  }
  run(0);
  for (std::thread& thread : started) thread.join();
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace detpost::cpu
