// Compiles plans for chunks of new shapes, away from the threads that run chunks.
#pragma once

#include <absl/status/statusor.h>

#include <atomic>
#include <deque>
#include <functional>
#include <future>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "engine/model.h"
#include "server/memory/budget.h"
#include "server/scheduling/request.h"
#include "server/scheduling/statistics.h"

namespace runnel {

// Shared by the streams that wait for one plan. The work stops when the last lets go.
struct Compilation {
  std::atomic<bool> done = false;
  // Set before `done`.
  absl::StatusOr<std::shared_ptr<const ChunkPlan>> plan;
};

// A compile waits only for others of its own model whose inputs are about as large, within a factor
// of four. Each such queue has a thread of low priority while it has work. Safe to use from any
// thread.
class Compiler {
 public:
  // `finished` is called with no lock held, after each compilation is done.
  Compiler(std::shared_ptr<MemoryBudget> budget, std::function<void()> finished);
  // Stops the compiles that are running.
  ~Compiler();

  // Copies `inputs`. Fails at once if their plan has failed before and would again.
  absl::StatusOr<std::shared_ptr<const Compilation>> Ask(const std::shared_ptr<const Model>& model,
                                                         std::span<const TensorView> inputs,
                                                         ModelStatistics& statistics);
  // Drops plans that no stream is using, of whichever model has the most, until all plans together
  // take no more than `bytes`.
  void ShrinkPlansTo(int64_t bytes);

 private:
  struct Order {
    std::string key;
    std::shared_ptr<const Model> model;
    std::vector<Tensor> inputs;
    MemoryCharge inputs_charge;
    ModelStatistics* statistics = nullptr;
    std::weak_ptr<Compilation> compilation;
  };
  struct Failure {
    std::string key;
    absl::Status status;
    // If it was memory that lacked: the least with which it might succeed.
    int64_t wanted_bytes = 0;
    Clock::time_point not_before;
  };
  struct Record {
    // By the size of the inputs. A queue's first order is the one in hand.
    std::map<int, std::list<Order>> queues;
    // The newest last.
    std::deque<Failure> failures;
    std::shared_ptr<Counter> plan_bytes = std::make_shared<Counter>(0);
  };

  absl::Status KnownFailure(Record& record, const std::string& key);
  void Serve(Record& record, int size_class);
  void Fill(const Order& order, Record& record);
  // Sets `wanted_bytes` if it fails for lack of memory.
  absl::StatusOr<std::shared_ptr<const ChunkPlan>> Compile(const Order& order, const Record& record,
                                                           int64_t& wanted_bytes);
  bool Cancelled(const Order& order) const { return stopping_ || order.compilation.expired(); }
  bool MakeRoom(const Order& order, int64_t bytes);

  const std::shared_ptr<MemoryBudget> budget_;
  const std::function<void()> finished_;
  std::atomic<bool> stopping_ = false;
  std::atomic<int> running_ = 0;
  std::mutex mutex_;
  std::map<std::weak_ptr<const Model>, Record, std::owner_less<>> records_;
  // Last, so that the threads end first.
  std::list<std::future<void>> threads_;
};

}  // namespace runnel
