#include "bench/engines/contestant.h"

#include <malloc.h>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <limits>
#include <nlohmann/json.hpp>

namespace runnel::bench {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Port, name, onnx_type, shape, size)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CarriedState, input, output, shape)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Task, model, lanes, chunks, inputs, outputs, state, weights,
                                   other_shapes, pinned, options)

namespace {

using Clock = std::chrono::steady_clock;

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

double CpuSeconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

// A figure of this process's, such as "VmRSS:".
int64_t BytesInStatus(const std::string& name) {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != name) {
  }
  int64_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024;
}

void ReadPorts(const std::string& prefix, std::vector<Port>& ports) {
  for (size_t i = 0; i < ports.size(); ++i) {
    const std::string path = prefix + std::to_string(i);
    std::vector<std::byte>& bytes = ports[i].bytes;
    bytes.resize(std::filesystem::file_size(path));
    std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(bytes.data()), bytes.size());
  }
}

void RecordOutputs(Contestant& contestant, const Task& task) {
  for (int chunk = 0; chunk < task.chunks; ++chunk) {
    contestant.Step(chunk);
    contestant.Publish();
    for (size_t i = 0; i < task.outputs.size(); ++i) {
      const std::vector<std::byte>& bytes = task.outputs[i].bytes;
      std::ofstream("output" + std::to_string(i), std::ios::binary | std::ios::app)
          .write(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    }
  }
}

// The mean CPU time over the fastest round of at least 2 ms: a disturbance can only add time.
double SecondsPerStep(Contestant& contestant, int chunks, double duration) {
  constexpr double kRound = 2e-3;
  double best = std::numeric_limits<double>::infinity();
  int steps = 1;
  for (const double end = CpuSeconds() + duration; CpuSeconds() < end || std::isinf(best);) {
    const double start = CpuSeconds();
    for (int step = 0; step < steps; ++step) contestant.Step(step % chunks);
    const double seconds = CpuSeconds() - start;
    if (seconds < kRound) {
      steps *= 2;
    } else {
      best = std::min(best, seconds / steps);
    }
  }
  return best;
}

// Works in the current folder, which holds the task and its inputs.
nlohmann::json Compete(double duration) {
  auto task = nlohmann::json::parse(std::ifstream("task.json")).get<Task>();
  ReadPorts("input", task.inputs);
  ReadPorts("weight", task.weights);
  for (Port& output : task.outputs) output.bytes.resize(output.size * task.lanes);

  const auto start = Clock::now();
  const double cpu_at_start = CpuSeconds();
  const std::unique_ptr<Contestant> contestant = MakeContestant(task);
  const double load_seconds = SecondsSince(start);
  const double load_cpu_seconds = CpuSeconds() - cpu_at_start;
  RecordOutputs(*contestant, task);
  const double cpu_before_plan = CpuSeconds();
  if (!task.other_shapes.empty()) contestant->PrepareOtherShapes();
  const double new_plan_cpu_seconds = CpuSeconds() - cpu_before_plan;
  malloc_trim(0);  // As a server does after a load.
  return {{"peak_bytes", BytesInStatus("VmHWM:")},
          {"resident_bytes", BytesInStatus("VmRSS:")},
          {"seconds", SecondsPerStep(*contestant, task.chunks, duration)},
          {"load_seconds", load_seconds},
          {"load_cpu_seconds", load_cpu_seconds},
          {"new_plan_cpu_seconds", new_plan_cpu_seconds},
          {"multiply_adds", contestant->MultiplyAdds()},
          {"version", contestant->Version()}};
}

}  // namespace
}  // namespace runnel::bench

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: " << argv[0] << " SECONDS, in a task's folder; see ./dev bench\n";
    return 2;
  }
  try {
    std::cout << runnel::bench::Compete(std::stod(argv[1])) << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
