#include "server/scheduling/compiler.h"

#include <absl/strings/str_cat.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <system_error>
#include <thread>
#include <tuple>
#include <utility>

#include "server/memory/meter.h"

namespace runnel {
namespace {

constexpr size_t kFailuresRemembered = 256;
// The engine compiles in the value of no input that has more.
constexpr int64_t kMostDecidingElements = 16;
constexpr int kMostAttempts = 3;
// For a compile that keeps failing where there seems to be room, as it does in a fragmented heap.
constexpr std::chrono::seconds kRestAfterAttempts{30};
// Plans that no stream is using may fill the limit up to one part in this.
constexpr int64_t kPlansShare = 4;

// The same for inputs that must compile alike.
std::string CompileKey(std::span<const TensorView> inputs) {
  std::string key;
  for (const TensorView& input : inputs) {
    absl::StrAppend(&key, static_cast<int>(input.type), ShapeText(input.shape));
    const bool may_decide = input.shape.size() <= 1 &&
                            input.bytes.size() <= kMostDecidingElements * ByteSize(input.type);
    if (may_decide)
      key.append(reinterpret_cast<const char*>(input.bytes.data()), input.bytes.size());
  }
  return key;
}

// A large compile stops short of keeping new streams out. A modest one is an open stream's due.
MemoryLevel CompileLevel(const MemoryBudget& budget, int64_t bytes) {
  return bytes > budget.limit() / 16 ? MemoryLevel::kReclaim : MemoryLevel::kLargeWork;
}

bool HasRoomToCompile(const MemoryBudget& budget, int64_t bytes) {
  return bytes <= budget.Room(CompileLevel(budget, bytes));
}

// Has each plan carry the charge for its own memory.
class CompileMeter final : public MemoryMeter {
 public:
  CompileMeter(std::shared_ptr<MemoryBudget> budget, std::function<bool()> cancelled,
               std::shared_ptr<Counter> plan_bytes)
      : MemoryMeter(std::move(budget), MemoryUse::kCompiling, std::move(cancelled)),
        plan_bytes_(std::move(plan_bytes)) {}

  std::shared_ptr<const void> PlanReceipt() override {
    auto* charge = new MemoryCharge(Keep(MemoryUse::kPlans));
    *plan_bytes_ += charge->bytes();
    return {charge, [total = plan_bytes_](const MemoryCharge* dropped) {
              *total -= dropped->bytes();
              delete dropped;
            }};
  }

 private:
  MemoryLevel LevelFor(int64_t bytes) const override { return CompileLevel(budget(), bytes); }

  const std::shared_ptr<Counter> plan_bytes_;
};

absl::Status NoMemoryToCompile(MemoryBudget& budget, int64_t wanted_bytes) {
  return budget.Refuse(
      Work::kCompile,
      absl::StrCat("compiling this chunk's shapes, which takes at least ", SizeText(wanted_bytes)),
      "send shorter chunks, or try again later");
}

}  // namespace

Compiler::Compiler(std::shared_ptr<MemoryBudget> budget, std::function<void()> finished)
    : budget_(std::move(budget)), finished_(std::move(finished)) {}

Compiler::~Compiler() { stopping_ = true; }

absl::StatusOr<std::shared_ptr<const Compilation>> Compiler::Ask(
    const std::shared_ptr<const Model>& model, std::span<const TensorView> inputs,
    ModelStatistics& statistics) {
  Order order{.key = CompileKey(inputs),
              .model = model,
              .inputs_charge = {budget_, MemoryUse::kCompiling},
              .statistics = &statistics};
  int64_t bytes = 0;
  for (const TensorView& input : inputs) bytes += std::ssize(input.bytes);
  const auto size_class = static_cast<int>(std::bit_width(static_cast<uint64_t>(bytes)) / 2);

  const std::lock_guard lock(mutex_);
  std::erase_if(records_, [](const auto& entry) {
    return entry.first.expired() && entry.second.queues.empty();
  });
  Record& record = records_[model];
  if (absl::Status failure = KnownFailure(record, order.key); !failure.ok()) return failure;
  const auto queue = record.queues.find(size_class);
  if (queue != record.queues.end()) {
    // Those that no one waits for any more give their memory back now.
    std::erase_if(queue->second, [&](const Order& queued) {
      return &queued != &queue->second.front() && queued.compilation.expired();
    });
    for (const Order& queued : queue->second) {
      if (queued.key != order.key) continue;
      if (std::shared_ptr<const Compilation> shared = queued.compilation.lock()) return shared;
    }
  }

  if (!order.inputs_charge.Promise(bytes, budget_->LevelFor(bytes))) {
    return NoMemoryToCompile(*budget_, bytes);
  }
  for (const TensorView& input : inputs) {
    order.inputs.push_back({input.type,
                            {input.shape.begin(), input.shape.end()},
                            {input.bytes.begin(), input.bytes.end()}});
  }
  order.inputs_charge.Settle(bytes);
  if (queue == record.queues.end()) {
    std::erase_if(threads_, [](const std::future<void>& thread) {
      return thread.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    try {
      threads_.push_back(
          std::async(std::launch::async, &Compiler::Serve, this, std::ref(record), size_class));
    } catch (const std::system_error& error) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "the server cannot start a thread to compile this chunk's shapes: ", error.what()));
    }
  }
  const auto compilation = std::make_shared<Compilation>();
  order.compilation = compilation;
  record.queues[size_class].push_back(std::move(order));
  return std::shared_ptr<const Compilation>(compilation);
}

absl::Status Compiler::KnownFailure(Record& record, const std::string& key) {
  const auto failure = std::ranges::find(record.failures, key, &Failure::key);
  if (failure == record.failures.end()) return absl::OkStatus();
  if (failure->wanted_bytes == 0) return failure->status;
  if (!HasRoomToCompile(*budget_, failure->wanted_bytes) || Clock::now() < failure->not_before) {
    return NoMemoryToCompile(*budget_, failure->wanted_bytes);
  }
  record.failures.erase(failure);
  return absl::OkStatus();
}

void Compiler::Serve(Record& record, int size_class) {
  pthread_setname_np(pthread_self(), "runnel-compile");
  // A client that keeps the compiler busy must not take the Workers' CPU. On Linux this lowers the
  // calling thread alone.
  std::ignore = nice(10);
  std::unique_lock lock(mutex_);
  std::list<Order>& queue = record.queues.at(size_class);
  const Order* order = &queue.front();
  lock.unlock();
  while (order != nullptr) {
    if (!Cancelled(*order)) Fill(*order, record);
    std::list<Order> finished;  // May hold the last of a model, so it is freed after the lock.
    const std::lock_guard again(mutex_);
    finished.splice(finished.end(), queue, queue.begin());
    order = queue.empty() ? nullptr : &queue.front();
    if (order == nullptr) record.queues.erase(size_class);
  }
}

void Compiler::Fill(const Order& order, Record& record) {
  const Clock::time_point start = Clock::now();
  int64_t wanted_bytes = 0;
  auto plan = Compile(order, record, wanted_bytes);
  int attempts = 1;
  for (; attempts < kMostAttempts && wanted_bytes > 0; ++attempts) {
    if (!MakeRoom(order, wanted_bytes)) break;
    plan = Compile(order, record, wanted_bytes);
  }
  ModelStatistics& statistics = *order.statistics;
  statistics.compile_nanoseconds += std::chrono::nanoseconds(Clock::now() - start).count();
  if (!plan.ok() && Cancelled(order)) {
    ++statistics.compiles_cancelled;
  } else {
    ++(plan.ok() ? statistics.compiles_done : statistics.compiles_failed);
    if (wanted_bytes > 0) plan = NoMemoryToCompile(*budget_, wanted_bytes);
    if (!plan.ok()) {
      const std::lock_guard lock(mutex_);
      if (record.failures.size() == kFailuresRemembered) record.failures.pop_front();
      record.failures.push_back(
          {order.key, plan.status(), wanted_bytes,
           attempts == kMostAttempts ? Clock::now() + kRestAfterAttempts : start});
    }
    ShrinkPlansTo(budget_->limit() / kPlansShare);
    if (const std::shared_ptr<Compilation> compilation = order.compilation.lock()) {
      compilation->plan = std::move(plan);
      compilation->done = true;
    }
    finished_();
  }
  // Compiling takes many times the memory that its result keeps.
  budget_->Trim();
}

absl::StatusOr<std::shared_ptr<const ChunkPlan>> Compiler::Compile(const Order& order,
                                                                   const Record& record,
                                                                   int64_t& wanted_bytes) {
  std::vector<TensorView> views(order.inputs.size());
  std::ranges::transform(order.inputs, views.begin(), &Tensor::view);
  CompileMeter meter(
      budget_, [&] { return Cancelled(order); }, record.plan_bytes);
  ++running_;
  auto plan = order.model->Prepare(views);
  --running_;
  wanted_bytes = plan.ok() ? 0 : meter.wanted();
  return plan;
}

// Idle plans give way, and other compiles are waited for. Returns whether there is now room.
bool Compiler::MakeRoom(const Order& order, int64_t bytes) {
  constexpr std::chrono::milliseconds kPause{20};
  if (bytes > budget_->RoomAtRest(CompileLevel(*budget_, bytes))) return false;
  ShrinkPlansTo(0);
  do {
    std::this_thread::sleep_for(kPause);
    budget_->Trim();
    if (Cancelled(order)) return false;
    if (HasRoomToCompile(*budget_, bytes)) return true;
  } while (running_ > 0);
  return false;
}

void Compiler::ShrinkPlansTo(int64_t bytes) {
  if (budget_->held(MemoryUse::kPlans) <= bytes) return;
  std::vector<std::pair<std::shared_ptr<const Model>, std::shared_ptr<const Counter>>> holders;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [model, record] : records_) {
      if (auto alive = model.lock()) holders.emplace_back(std::move(alive), record.plan_bytes);
    }
  }
  while (!holders.empty() && budget_->held(MemoryUse::kPlans) > bytes) {
    const auto most = std::ranges::max_element(
        holders, {}, [](const auto& holder) { return holder.second->load(); });
    if (!most->first->DropIdlePlan()) holders.erase(most);
  }
}

}  // namespace runnel
